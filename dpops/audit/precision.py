"""Predicts how precise a cycle's figures will be, from its noise and a number of people."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from dpops.accounting.mechanisms import Gaussian, as_seen
from dpops.audit.attacks import ATTACKS, TABLE_ATTACKS, WIDEST_INTERVAL
from dpops.ledger import budgets
from dpops.ledger.charges import Entry
from dpops.measure.auc import expected_margin
from dpops.measure.bins import bin_count
from dpops.measure.comparison import expected_auc_error, expected_mean_error
from dpops.measure.estimates import CONFIDENCE, critical_value
from dpops.project.figures import FIGURES, main_figure
from dpops.project.schema import Task
from dpops.project.settings import Settings

# The precision of an AUC depends on the rarer label's share, which only the data knows.
RARER_LABEL = 0.1
# A limit on AUC or accuracy is a lottery beyond this half-width, and one on the error beyond this
# part of the limit.
_LOTTERY, _LOTTERY_OF_ERROR = 0.05, 0.2


@dataclass(frozen=True)
class Precision:
    """Predicted half-widths of 95% intervals, for this many people.

    For mean absolute error, `quality` and `visible_drop` are fractions of the label's range.
    `visible_drop` is how far beyond `max_quality_drop` a model must be worse to be blocked in 95%
    of cycles. It is None if the entries pay for no comparison.
    """

    people: int
    quality: float
    attack_auc: float
    visible_drop: float | None = None


def fewest_people(task: Task | None, entries: Sequence[Entry]) -> int:
    """Estimate how many people a conclusive audit needs, with a margin for bad luck."""
    sizes = (int(float(f"{100 * 1.1**k:.2g}")) for k in range(300))
    return next(
        n for n in sizes if 2 * precision(task, entries, n).attack_auc < 0.55 * WIDEST_INTERVAL
    )


def precision(
    task: Task | None, entries: Sequence[Entry], people: int, rarer: float = RARER_LABEL
) -> Precision:
    """Predict the interval widths for this many people, under the noise of these entries."""
    seen = {entry.name: as_seen(entry.mechanism) for entry in entries}
    noise = {name: one.noise_multiplier for name, one in seen.items() if isinstance(one, Gaussian)}
    held_out = people * budgets.HOLDOUT_SHARE

    def auc_variance(name: str, bins: int, group: float) -> float:
        # A bin's influence on an AUC near 0.5 is uniform on ±0.5, with variance 1/12.
        return (1 / group + bins * (noise[name] / group) ** 2) / 12

    bins = bin_count(held_out, noise["held_out_scores"])
    attack = auc_variance("held_out_scores", bins, held_out)
    attack += auc_variance("member_scores", bins, people - held_out)
    if task == "binary":
        groups = held_out * (1 - rarer), held_out * rarer
        quality = expected_margin(*groups, noise["quality"])
    else:
        of_figure = noise["quality" if task else "marginal_error"]
        variance = 0.25 / held_out + 0.7 * (of_figure / held_out) ** 2
        quality = critical_value() * math.sqrt(variance)
    drop = None
    if comparing := noise.get("comparison"):
        error = (
            expected_auc_error(*groups, comparing)
            if task == "binary"
            else expected_mean_error(held_out, comparing)
        )
        drop = 1.0 if quality >= 0.5 else min(1.0, (critical_value() + critical_value(0.9)) * error)
    together = 1 - (1 - CONFIDENCE) / len(ATTACKS[task] if task else TABLE_ATTACKS)
    return Precision(
        people,
        quality=min(0.5, quality),
        attack_auc=min(0.5, critical_value(together) * math.sqrt(attack)),
        visible_drop=drop,
    )


def lottery_warning(settings: Settings, expected: Precision) -> str | None:
    """Warn if the gate has a limit on a figure that will be too rough to be held to one."""
    figure = FIGURES[main_figure(settings.task)]
    bounds = settings.label.range if settings.label else None
    if (limit := getattr(settings.gate, figure.gate_key)) is None:
        return None
    margin = expected.quality * (bounds[1] - bounds[0] if bounds else 1)
    if margin <= (_LOTTERY if figure.higher_is_better else _LOTTERY_OF_ERROR * limit):
        return None
    remedies = ", plan fewer cycles, or use max_quality_drop instead"
    remedies = " or plan fewer cycles" if settings.synthetic else remedies
    return (
        f"{figure.gate_key} = {limit:g} is a lottery: with about {expected.people:,} people the "
        f"{figure.title} is measured to ±{margin:.2g}, so noise may block a good model or pass a "
        f"poor one. Loosen the limit{remedies}."
    )
