"""A model's quality on held-out people, as a whole and by subgroup."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dpops.ledger.stored_results import Estimate, Subgroup
from dpops.measure import estimates
from dpops.measure.auc import RocFit, fit_roc, fit_roc_by_part
from dpops.measure.predictions import Predictions
from dpops.measure.ranks import Ranking
from dpops.noise.generator import Generator
from dpops.noise.histogram import Floats, Histogram, HistogramQuota
from dpops.noise.sampler import Indices
from dpops.project.figures import main_figure

_ERROR_KNOTS = np.array([0, 1 / 16, 1 / 4, 1])
_WRONG_OR_RIGHT = np.array([0.0, 1.0])


def measure_roc(
    scored: Predictions, rank_quota: HistogramQuota, count_quota: HistogramQuota
) -> RocFit:
    """Rank a yes-or-no model's scores and fit their ROC curve, with one histogram of each quota."""
    ranking = Ranking.measure(scored.log_odds, rank_quota)
    return fit_roc(scored.log_odds, scored.classes, ranking, count_quota)


def quality(
    held_out: Predictions, rank_quota: HistogramQuota, count_quota: HistogramQuota
) -> tuple[dict[str, Estimate], RocFit | None]:
    """Estimate the task's quality figures: mean absolute error, accuracy or AUC.

    Spends one histogram of `count_quota` for each figure, and at most one of `rank_quota`.

    Returns:
        The figures by name and, for a yes-or-no label, the fit behind the AUC.
    """
    if held_out.task != "binary":
        bins, values = _outcomes(held_out)
        found = _mean(held_out, count_quota.histogram(bins, len(values)), values)
        return {main_figure(held_out.task): found}, None
    roc = measure_roc(held_out, rank_quota, count_quota)
    figures = {"auc": roc.auc()}
    if held_out.all_right is not None:
        figures["accuracy"] = _share(held_out.all_right, count_quota)
    return figures, roc


def quality_by_subgroup(
    held_out: Predictions,
    roc: RocFit | None,
    column: str,
    listed: Sequence[str],
    slots: Indices,
    quota: HistogramQuota,
) -> list[Subgroup]:
    """Estimate the main figure for each listed value of a column, and for all others together.

    A person has one value, so the column spends one histogram of the quota.
    """
    names: list[str | None] = [*listed, None]
    parts = np.minimum(slots, len(listed))
    if roc:
        given = held_out.log_odds, held_out.classes, parts, len(names), roc.ranking, quota
        found = [(fit.class_counts, fit.auc()) for fit in fit_roc_by_part(*given)]
    else:
        bins, values = _outcomes(held_out)
        whole = quota.histogram(parts * len(values) + bins, len(names) * len(values))
        each = (Histogram(counts, whole.noise) for counts in np.split(whole.counts, len(names)))
        found = [(counted, _mean(held_out, counted, values)) for counted in each]
    widest = held_out.label_width if held_out.task == "regression" else 1
    return [
        Subgroup(
            column=column,
            value=name,
            people=estimates.count(counted),
            figure=main_figure(held_out.task),
            quality=estimate if estimate.high - estimate.low < widest else None,
        )
        for name, (counted, estimate) in zip(names, found, strict=True)
    ]


def _share(right: NDArray[np.bool_], count_quota: HistogramQuota) -> Estimate:
    return estimates.mean(count_quota.histogram(right.astype(int), 2), _WRONG_OR_RIGHT)


def _outcomes(held_out: Predictions) -> tuple[Indices, Floats]:
    """Return each person's bin, and the accuracy or the error that each bin stands for."""
    if held_out.task == "classes":
        return held_out.right.astype(np.int64), _WRONG_OR_RIGHT
    # Rounding each error at random to a neighbouring knot keeps the mean unbiased with few bins.
    place = np.interp(held_out.errors, _ERROR_KNOTS, np.arange(len(_ERROR_KNOTS)))
    return (place + Generator().uniform(len(place))).astype(np.int64), _ERROR_KNOTS


def _mean(held_out: Predictions, counted: Histogram, values: Floats) -> Estimate:
    return estimates.scaled(estimates.mean(counted, values), held_out.label_width)
