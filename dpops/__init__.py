"""Continuous differential-privacy compliance for retraining pipelines.

Names are imported on first use, so `import dpops` loads neither TensorFlow nor SQLAlchemy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dpops import extras
from dpops.accounting.foreign.opendp import from_opendp
from dpops.accounting.guarantees import ApproxDp, GaussianDp, PureDp, Zcdp
from dpops.accounting.learners import FederatedRounds, Pate, ShuffledSgd
from dpops.accounting.local import RandomizedResponse, Rappor
from dpops.accounting.mechanisms import Composed, DpSgd, Gaussian, Laplace
from dpops.errors import Blocked, BudgetExceeded, DpopsError, InputError, LedgerError

if TYPE_CHECKING:
    from dpops.cycle.auditing import run_audit
    from dpops.cycle.fit import fit
    from dpops.cycle.run import run_cycle
    from dpops.ledger.ledger import Charge, Ledger
    from dpops.training.rules import register_rule

__all__ = [
    "ApproxDp",
    "Blocked",
    "BudgetExceeded",
    "Charge",
    "Composed",
    "DpSgd",
    "DpopsError",
    "FederatedRounds",
    "Gaussian",
    "GaussianDp",
    "InputError",
    "Laplace",
    "Ledger",
    "LedgerError",
    "Pate",
    "PureDp",
    "RandomizedResponse",
    "Rappor",
    "ShuffledSgd",
    "Zcdp",
    "fit",
    "from_opendp",
    "register_rule",
    "run_audit",
    "run_cycle",
]

_HOMES = {
    "Charge": "dpops.ledger.ledger",
    "Ledger": "dpops.ledger.ledger",
    "fit": "dpops.cycle.fit",
    "register_rule": "dpops.training.rules",
    "run_audit": "dpops.cycle.auditing",
    "run_cycle": "dpops.cycle.run",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dpops' has no attribute {name!r}")
    extras.require_file_locks()
    if name in ("fit", "register_rule", "run_audit"):
        extras.require("train")
    return getattr(import_module(_HOMES[name]), name)
