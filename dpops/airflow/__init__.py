"""The Airflow 3 provider.

Airflow imports this package while it is itself starting, so names are imported on first use.
Parsing a DAG loads no TensorFlow, reads no project file and opens no ledger.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dpops import extras

if TYPE_CHECKING:
    from dpops.airflow.approval import ApprovalOperator, PolicyApprovalOperator
    from dpops.airflow.assets import data_asset
    from dpops.airflow.drift import DriftOperator
    from dpops.airflow.group import RetrainingCycle
    from dpops.airflow.hook import DpopsHook
    from dpops.airflow.operators import (
        ChargeOperator,
        CheckOperator,
        DeployOperator,
        GateOperator,
        MeasureOperator,
        TrainOperator,
    )
    from dpops.airflow.sensor import BudgetSensor

__all__ = [
    "ApprovalOperator",
    "BudgetSensor",
    "ChargeOperator",
    "CheckOperator",
    "DeployOperator",
    "DpopsHook",
    "DriftOperator",
    "GateOperator",
    "MeasureOperator",
    "PolicyApprovalOperator",
    "RetrainingCycle",
    "TrainOperator",
    "data_asset",
]

_MODULES = {
    "ApprovalOperator": "approval",
    "PolicyApprovalOperator": "approval",
    "BudgetSensor": "sensor",
    "DpopsHook": "hook",
    "DriftOperator": "drift",
    "RetrainingCycle": "group",
    "data_asset": "assets",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'dpops.airflow' has no attribute {name!r}")
    extras.require("airflow")
    return getattr(import_module(f"dpops.airflow.{_MODULES.get(name, 'operators')}"), name)
