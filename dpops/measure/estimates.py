"""Intervals for figures of noised counts, by the delta method. All of this is post-processing."""

import math
from statistics import NormalDist

import numpy as np

from dpops.ledger.stored_results import Estimate
from dpops.noise.histogram import Floats, Histogram

CONFIDENCE = 0.95
# A ratio's error is far from normal until its denominator stands this clear of its own noise.
_CLEAR = 4.0
# With more pairs than this in one cell, the few others are mostly noise and say little of them.
_MAX_TIED = 0.5


def critical_value(confidence: float = CONFIDENCE) -> float:
    return NormalDist().inv_cdf((1 + confidence) / 2)


def count(histogram: Histogram) -> Estimate:
    margin = critical_value() * histogram.noise * math.sqrt(len(histogram.counts))
    value, low, high = (max(0.0, histogram.total + shift) for shift in (0, -margin, margin))
    return Estimate(value=round(value), low=math.floor(low), high=math.ceil(high))


def mean(histogram: Histogram, values: Floats, confidence: float = CONFIDENCE) -> Estimate:
    """The mean of a quantity from 0 to 1 that takes `values` in the histogram's cells."""
    if not _usable(histogram):
        return Estimate(value=_rough_mean(histogram, values), low=0, high=1)
    value = float(histogram.counts @ values) / histogram.total
    return _bounded(value, _variance(histogram, values - value), confidence)


def auc(higher: Histogram, lower: Histogram, confidence: float = CONFIDENCE) -> Estimate:
    """The chance that a draw from `higher` lies in a later cell than one from `lower`.

    Two draws in one cell count as half, so coarse cells pull the figure towards 0.5. The
    interval's far end allows for such pairs being in order as often as the others are.
    """
    usable, exact = _usable(higher) and _usable(lower), not higher.noise
    if not usable and not (exact and higher.total and lower.total):
        return Estimate(value=0.5, low=0, high=1)
    ups, downs = higher.counts / higher.total, lower.counts / lower.total
    below = np.cumsum(downs) - downs / 2
    above = 1 - np.cumsum(ups) + ups / 2
    value = float(ups @ below)
    variance = _variance(higher, below - value) + _variance(lower, above - value)
    if not usable:
        return Estimate(value=value, low=0, high=1)
    # A few people who all tie, or all stand apart, show no spread and prove little.
    variance = max(variance, (1 / higher.total + 1 / lower.total) / 12)
    tied = 0 if exact else min(_MAX_TIED, max(0.0, float(ups @ downs)))
    return _bounded(value, variance, confidence, blur=(value - 0.5) * tied / (1 - tied))


def _usable(histogram: Histogram) -> bool:
    noise = histogram.noise * math.sqrt(len(histogram.counts))
    return histogram.total > max(_CLEAR * noise, 10)


def _rough_mean(histogram: Histogram, values: Floats) -> float:
    return float(np.average(values, weights=np.maximum(histogram.counts, 1e-9)))


def _variance(histogram: Histogram, influence: Floats) -> float:
    """Each cell varies by sampling and by noise. One more person a cell keeps it above zero."""
    spread = np.maximum(histogram.counts, 0) + (1 + histogram.noise**2 if histogram.noise else 0)
    return float(spread @ influence**2) / histogram.total**2


def _bounded(value: float, variance: float, confidence: float, blur: float = 0.0) -> Estimate:
    """`blur` is a further error of known sign, so it moves one end only."""
    margin = critical_value(confidence) * math.sqrt(variance)
    down, up = math.hypot(margin, min(blur, 0)), math.hypot(margin, max(blur, 0))
    value = min(1.0, max(0.0, value))
    return Estimate(value=value, low=max(0.0, value - down), high=min(1.0, value + up))
