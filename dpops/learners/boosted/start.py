"""Finds the intercept and the scale of the loss, from a few noised counts of the labels."""

from dataclasses import replace

import numpy as np

from dpops.learners.boosted.ensemble import Ensemble
from dpops.learners.boosted.losses import Loss
from dpops.learners.boosted.residuals import Residuals
from dpops.noise.histogram import Floats
from dpops.project.schema import Label

_OCTAVES = 2.0 ** np.arange(-24, 1)
_MOST_CENTRINGS = 5
# Huber's loss turns linear at this part of the residuals' spread.
_HUBER = 0.6


def start(model: Ensemble, rows: Residuals, label: Label) -> Loss:
    """Set a new model's intercept, and return the loss to train it with."""
    if not label.range:
        counted = rows.count_classes(len(label.names))
        logs = np.log(np.maximum(counted.counts, max(counted.noise, 1)))
        model.intercept = logs - logs.mean() if label.classes else np.diff(logs)
        rows.score_with(model)
        return Loss.of_classifier(label.task, model.intercept)
    low, high = label.range
    model.intercept, spread = np.clip([0.0], low, high), (high - low) / 4
    for _ in range(min(_MOST_CENTRINGS, rows.sums_left)):
        rows.score_with(model)
        if not (found := _median_and_spread(rows, high - low)):
            break
        median, spread = found
        model.intercept = np.clip(model.intercept + median, low, high)
        if abs(median) < spread / 3:
            break
    rows.score_with(model)
    return Loss(label.task, unit=spread, scale=_HUBER * spread)


def rescaled(loss: Loss, rows: Residuals, label: Label) -> Loss:
    """Fit a regression's loss to the residuals that are left. A classifier's stays as it is."""
    found = label.range and rows.sums_left and _median_and_spread(rows, np.ptp(label.range))
    if not found:
        return loss
    return replace(loss, unit=max(loss.unit, found[1]), scale=_HUBER * found[1])


def _median_and_spread(rows: Residuals, width: float) -> tuple[float, float] | None:
    """The median residual, and the upper quartile of the sizes of those that are not zero."""
    sizes = width * _OCTAVES
    edges = np.concatenate([-sizes[::-1], sizes])
    counts = rows.count_residuals(edges).above(3)[1:-1]
    zero = len(sizes) - 1
    by_size = counts[zero + 1 :] + counts[zero - 1 :: -1]
    if not by_size.any():
        return None
    median = _quantile(edges, counts, 0.5)
    return median * (abs(median) > sizes[0]), _quantile(sizes, by_size, 0.75)


def _quantile(edges: Floats, counts: Floats, rank: float) -> float:
    return float(np.interp(rank * counts.sum(), np.append(0, np.cumsum(counts)), edges))
