"""Buttons on a task's page in Airflow's UI."""

from typing import Any
from urllib.parse import quote, urlencode

from airflow.sdk import BaseOperator, BaseOperatorLink
from airflow.sdk.configuration import conf

PAGES = "dpops"


def ui_url(*parts: str) -> str:
    base = conf.get("api", "base_url", fallback=None) or ""
    return "/".join([base.rstrip("/"), *(quote(part, safe="") for part in parts)])


class ApprovalLink(BaseOperatorLink):
    name = "Approvals of this run"

    def get_link(self, operator: BaseOperator, *, ti_key: Any) -> str:
        return ui_url("dags", ti_key.dag_id, "runs", ti_key.run_id, "required_actions")


class DeploymentsLink(BaseOperatorLink):
    name = "Deployments"

    def get_link(self, operator: BaseOperator, *, ti_key: Any) -> str:
        return f"{ui_url('assets')}?{urlencode({'name_pattern': operator.outlets[0].name})}"


class PagesLink(BaseOperatorLink):
    name = "Privacy budget and model"

    def get_link(self, operator: BaseOperator, *, ti_key: Any) -> str:
        cycle = {
            "key": f"{ti_key.dag_id}/{ti_key.run_id}",
            "file": getattr(operator, "project", ""),
        }
        return f"{ui_url(PAGES, 'cycle')}?{urlencode(cycle)}"
