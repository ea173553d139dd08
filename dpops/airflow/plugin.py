"""The plugin that adds dpops's pages to Airflow's UI (the `airflow.plugins` entry point)."""

# Airflow declares these attributes as lists.
# ruff: noqa: RUF012

from typing import Any

from airflow.plugins_manager import AirflowPlugin

from dpops.airflow.approval import ApprovalOperator
from dpops.airflow.drift import DriftOperator
from dpops.airflow.links import PAGES, PagesLink, ui_url
from dpops.airflow.operators import (
    ChargeOperator,
    CheckOperator,
    DeployOperator,
    GateOperator,
    MeasureOperator,
    TrainOperator,
)


async def _pages(scope: Any, receive: Any, send: Any) -> None:
    """Serve the pages, importing them on first use.

    Every Airflow process loads plugins, and only the API server needs this slow import.
    """
    from dpops.airflow.pages import app

    await app(scope, receive, send)


class _TaskLink(PagesLink):
    operators = [
        CheckOperator,
        ChargeOperator,
        TrainOperator,
        MeasureOperator,
        GateOperator,
        ApprovalOperator,
        DeployOperator,
        DriftOperator,
    ]


class DpopsPlugin(AirflowPlugin):
    """Registers the pages, their menu entry, and the link to them on each task."""

    name = "dpops"
    fastapi_apps = [{"name": "dpops", "app": _pages, "url_prefix": f"/{PAGES}"}]
    external_views = [
        {
            "name": "Privacy budgets",
            "href": ui_url(PAGES, ""),
            "destination": "nav",
            "category": "browse",
            "url_route": "dpops",
        }
    ]
    operator_extra_links = [_TaskLink()]
