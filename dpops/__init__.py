"""Continuous differential-privacy compliance for retraining pipelines.

Names are imported on first use, so `import dpops` loads neither TensorFlow nor SQLAlchemy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dpops import extras
from dpops.accounting.adapters.opendp import from_opendp
from dpops.accounting.mechanisms import Composed, DpSgd, Gaussian, Laplace
from dpops.accounting.mechanisms.guarantees import ApproxDp, GaussianDp, PureDp, Zcdp
from dpops.accounting.mechanisms.local_dp import RandomizedResponse, Rappor
from dpops.accounting.mechanisms.training import FederatedRounds, Pate, ShuffledSgd
from dpops.errors import Blocked, BudgetExceeded, DpopsError, InputError, LedgerError

if TYPE_CHECKING:
    from dpops.keras_api.fit import fit
    from dpops.learners.dp_sgd.layer_rules import register_rule
    from dpops.ledger.ledger import Charge, Ledger
    from dpops.operations.audit import run_audit
    from dpops.operations.load_model import load
    from dpops.operations.run_cycle import run_cycle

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
    "load",
    "register_rule",
    "run_audit",
    "run_cycle",
]

_LAZY_IMPORTS = {
    "Charge": "dpops.ledger.ledger",
    "Ledger": "dpops.ledger.ledger",
    "fit": "dpops.keras_api.fit",
    "load": "dpops.operations.load_model",
    "register_rule": "dpops.learners.dp_sgd.layer_rules",
    "run_audit": "dpops.operations.audit",
    "run_cycle": "dpops.operations.run_cycle",
}
_EXTRAS = {"fit": "train", "register_rule": "train", "load": "data", "run_audit": "data"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_IMPORTS:
        raise AttributeError(f"module 'dpops' has no attribute {name!r}")
    extras.require_file_locks()
    if name in _EXTRAS:
        extras.require(_EXTRAS[name])
    return getattr(import_module(_LAZY_IMPORTS[name]), name)
