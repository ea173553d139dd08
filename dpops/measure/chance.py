"""Tells whether a model does better than guessing, from figures that are noised already."""

import numpy as np

from dpops.ledger.stored_results import Counts, Estimate
from dpops.measure.drift_bins import number_edges
from dpops.noise.histogram import Histogram
from dpops.project.schema import Label

# A histogram gives the error of a constant guess only roughly, so a model must beat it by a tenth.
_ROUGHNESS = 0.1


def is_like_chance(quality: Estimate, label: Label, labels: Counts) -> bool:
    """Whether the interval of a model's main figure reaches what the best constant guess scores.

    `labels` is the label's drift histogram.
    """
    if label.positive:
        return quality.low <= 0.5
    counts = Histogram(np.array(labels.cells), labels.noise).above(2)
    if not counts.any():
        return False
    if label.range is None:
        return bool(quality.low <= (counts.max() + labels.noise) / counts.sum())
    ends = [label.range[0], *number_edges(label.range), label.range[1]]
    cumulative = np.concatenate([[0], np.cumsum(counts[:-1])]) / counts.sum()
    values = np.interp((np.arange(200) + 0.5) / 200, cumulative, ends)
    return bool(quality.high >= (1 - _ROUGHNESS) * np.abs(values - np.median(values)).mean())
