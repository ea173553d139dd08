"""Privacy drift: whether the attack does better on a project's models as time goes by."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from sqlalchemy.orm import Session

from dpops.ledger import models
from dpops.ledger.stored_results import Estimate

# Older models are left out, or a long quiet past would hide a recent rise.
MAX_MODELS = 12
_Z = 1.96


@dataclass(frozen=True)
class Trend:
    """`change` is the fitted change in the attack's AUC from the first model to the last."""

    outcome: Literal["rising", "falling", "steady", "too_few_models"]
    models: int
    change: Estimate | None


def of_project(session: Session, project: str) -> Trend:
    newest = models.of_project(session, project)[:MAX_MODELS]
    measured = (models.latest_measurement(model) for model in reversed(newest))
    return of_attacks([m.attack_auc for m in measured if m and m.attack_auc])


def of_attacks(aucs: Sequence[Estimate]) -> Trend:
    """A line through the AUCs, oldest first, in which a wide interval counts for little.

    It rises only if the 95% interval of its change lies above zero.
    """
    if len(aucs) < 2:
        return Trend("too_few_models", len(aucs), None)
    # The longer arm stands for both, as an interval may be lopsided or cut off at 1.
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
