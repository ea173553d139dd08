"""Predicts how precise a cycle's figures will be, from its noise and a number of people."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from dpops.accounting.mechanisms import Gaussian
from dpops.audit.attacks import ATTACKS, WIDEST_INTERVAL
from dpops.ledger import budgets
from dpops.ledger.charges import Entry
from dpops.measure.auc import expected_margin
from dpops.measure.bins import bin_count
from dpops.measure.estimates import CONFIDENCE, critical_value
from dpops.project.schema import Task

# The precision of an AUC depends on the rarer label's share, which only the data knows.
RARER_LABEL = 0.1


@dataclass(frozen=True)
class Precision:
    """Predicted half-widths of 95% intervals, for this many people.

    For mean absolute error, `quality` is a fraction of the label's range.
    """

    people: int
    quality: float
    attack_auc: float


def fewest_people(task: Task, entries: Sequence[Entry]) -> int:
    """Estimate how many people a conclusive audit needs, with a margin for bad luck."""
    sizes = (int(float(f"{100 * 1.1**k:.2g}")) for k in range(300))
    return next(
        n for n in sizes if 2 * precision(task, entries, n).attack_auc < 0.55 * WIDEST_INTERVAL
    )


def precision(task: Task, entries: Sequence[Entry], people: int) -> Precision:
    """Predict the interval widths for this many people, under the noise of these entries."""
    noise = {
        e.name: e.mechanism.noise_multiplier for e in entries if isinstance(e.mechanism, Gaussian)
    }
    held_out = people * budgets.HOLDOUT_SHARE

    def auc_variance(name: str, bins: int, group: float) -> float:
        # A bin's influence on an AUC near 0.5 is uniform on ±0.5, with variance 1/12.
        return (1 / group + bins * (noise[name] / group) ** 2) / 12

    bins = bin_count(held_out, noise["held_out_scores"])
    attack = auc_variance("held_out_scores", bins, held_out)
    attack += auc_variance("member_scores", bins, people - held_out)
    if task == "binary":
        groups = held_out * (1 - RARER_LABEL), held_out * RARER_LABEL
        quality = expected_margin(*groups, noise["quality"])
    else:
        variance = 0.25 / held_out + 0.7 * (noise["quality"] / held_out) ** 2
        quality = critical_value() * math.sqrt(variance)
    together = 1 - (1 - CONFIDENCE) / len(ATTACKS[task])
    return Precision(
        people,
        quality=min(0.5, quality),
        attack_auc=min(0.5, critical_value(together) * math.sqrt(attack)),
    )
