"""A model's quality on held-out people."""

import numpy as np
from numpy.typing import NDArray

from dpops.ledger.stored_results import Estimate
from dpops.measure import estimates
from dpops.measure.auc import measure_auc
from dpops.measure.predictions import Predictions, log_odds
from dpops.noise.generator import Generator
from dpops.noise.histogram import HistogramQuota

_ERROR_KNOTS = np.array([0, 1 / 16, 1 / 4, 1])


def quality(
    held_out: Predictions, edge_quota: HistogramQuota, count_quota: HistogramQuota
) -> dict[str, Estimate]:
    """Estimate the task's quality figures: mean absolute error, accuracy or AUC.

    Spends one histogram of `count_quota` for each figure, and at most one of `edge_quota` to rank
    the scores.
    """
    if held_out.task == "regression":
        return {"mae": _mean_absolute_error(held_out, count_quota)}
    if held_out.task == "classes":
        return {"accuracy": _share(held_out.right, count_quota)}
    scores = log_odds(held_out.outputs[:, 1])
    figures = {"auc": measure_auc(scores, held_out.classes, edge_quota, count_quota)}
    if held_out.all_right is not None:
        figures["accuracy"] = _share(held_out.all_right, count_quota)
    return figures


def _share(right: NDArray[np.bool_], count_quota: HistogramQuota) -> Estimate:
    return estimates.mean(count_quota.histogram(right.astype(int), 2), np.array([0.0, 1.0]))


def _mean_absolute_error(held_out: Predictions, count_quota: HistogramQuota) -> Estimate:
    # Rounding each error at random to a neighbouring knot keeps the mean unbiased with few bins.
    place = np.interp(held_out.errors, _ERROR_KNOTS, np.arange(len(_ERROR_KNOTS)))
    knots = (place + Generator().uniform(len(place))).astype(int)
    part = estimates.mean(count_quota.histogram(knots, len(_ERROR_KNOTS)), _ERROR_KNOTS)
    width = held_out.label_range[1] - held_out.label_range[0]
    return Estimate(value=part.value * width, low=part.low * width, high=part.high * width)
