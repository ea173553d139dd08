"""The trend in the membership attack's AUC across a project's models ("privacy drift")."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from sqlalchemy.orm import Session

from dpops.ledger import models
from dpops.ledger.stored_results import Estimate

# Older models are left out, so that a long flat history cannot hide a recent rise.
MAX_MODELS = 12
_Z = 1.96


@dataclass(frozen=True)
class Trend:
    """A fitted trend. `change` is the change in the attack's AUC from first model to last."""

    outcome: Literal["rising", "falling", "steady", "too_few_models"]
    models: int
    change: Estimate | None


def of_project(session: Session, project: str) -> Trend:
    """Fit the trend to a project's newest `MAX_MODELS` models."""
    newest = models.of_project(session, project)[:MAX_MODELS]
    measured = (models.latest_measurement(model) for model in reversed(newest))
    return of_attacks([m.attack_auc for m in measured if m and m.attack_auc])


def of_attacks(aucs: Sequence[Estimate]) -> Trend:
    """Fit a line to AUCs, given oldest first, by inverse-variance weighted least squares.

    The trend is rising only if the 95% interval of the change lies above zero.
    """
    if len(aucs) < 2:
        return Trend("too_few_models", len(aucs), None)
    # Use the wider side of each interval, which may be asymmetric or clipped at 1.
    weights = [(_Z / max(a.high - a.value, a.value - a.low, 1e-9)) ** 2 for a in aucs]
    middle = sum(i * weight for i, weight in enumerate(weights)) / sum(weights)
    level = sum(w * a.value for w, a in zip(weights, aucs, strict=True)) / sum(weights)
    spread = sum(weight * (i - middle) ** 2 for i, weight in enumerate(weights))
    slope = sum(weights[i] * (i - middle) * (a.value - level) for i, a in enumerate(aucs)) / spread
    value, margin = slope * (len(aucs) - 1), _Z * (len(aucs) - 1) / math.sqrt(spread)
    change = Estimate(value=value, low=value - margin, high=value + margin)
    if change.low > 0:
        return Trend("rising", len(aucs), change)
    return Trend("falling" if change.high < 0 else "steady", len(aucs), change)
