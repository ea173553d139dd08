"""TFX components that train under a privacy budget."""

from dpops import extras

extras.require("tfx")

from dpops_tfx.check import check_pipeline  # noqa: E402
from dpops_tfx.components import (  # noqa: E402
    BudgetCharge,
    DpTrainer,
    GatedPusher,
    PrivacyAudit,
    PrivacyGate,
)
from dpops_tfx.pipeline import create_pipeline  # noqa: E402

__all__ = [
    "BudgetCharge",
    "DpTrainer",
    "GatedPusher",
    "PrivacyAudit",
    "PrivacyGate",
    "check_pipeline",
    "create_pipeline",
]
