"""Confidence intervals from noised counts, by the delta method. All of this is post-processing."""

import math
from statistics import NormalDist

import numpy as np

from dpops.ledger.stored_results import Estimate
from dpops.noise.histogram import Floats, Histogram

CONFIDENCE = 0.95
# A ratio's error is far from normal until its denominator is this many times its own noise.
_MIN_SIGNAL_TO_NOISE = 4.0
# Cap on the share of tied pairs: beyond it, the untied ones are too noisy to extrapolate from.
_MAX_TIED = 0.5


def critical_value(confidence: float = CONFIDENCE) -> float:
    """Return the normal quantile for a two-sided interval."""
    return NormalDist().inv_cdf((1 + confidence) / 2)


def count(histogram: Histogram) -> Estimate:
    """Estimate the number of people in a histogram."""
    margin = critical_value() * histogram.noise * math.sqrt(len(histogram.counts))
    value, low, high = (max(0.0, histogram.total + shift) for shift in (0, -margin, margin))
    return Estimate(value=round(value), low=math.floor(low), high=math.ceil(high))


def mean(histogram: Histogram, values: Floats, confidence: float = CONFIDENCE) -> Estimate:
    """Estimate the mean of a quantity in [0, 1] that takes `values` in the histogram's bins."""
    if not _usable(histogram):
        rough = np.average(values, weights=np.maximum(histogram.counts, 1e-9))
        return Estimate(value=float(rough), low=0, high=1)
    value = float(histogram.counts @ values) / histogram.total
    return _bounded(value, _variance(histogram, values - value), confidence)


def scaled(estimate: Estimate, factor: float) -> Estimate:
    """Multiply an estimate and its interval by a positive factor."""
    return Estimate(**{end: factor * value for end, value in estimate})


def auc(higher: Histogram, lower: Histogram, confidence: float = CONFIDENCE) -> Estimate:
    """Estimate the AUC: the chance that a draw from `higher` is in a later bin than from `lower`.

    Two draws in one bin count as half, so coarse bins pull the estimate towards 0.5. The end of the
    interval that is farther from 0.5 is widened to allow for such pairs being ordered as often as
    the others are.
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
    # Set a floor: a small sample that is all tied, or perfectly separated, shows no variance.
    variance = max(variance, (1 / higher.total + 1 / lower.total) / 12)
    tied = 0 if exact else min(_MAX_TIED, max(0.0, float(ups @ downs)))
    return _bounded(value, variance, confidence, bias=(value - 0.5) * tied / (1 - tied))


def _usable(histogram: Histogram) -> bool:
    noise = histogram.noise * math.sqrt(len(histogram.counts))
    return histogram.total > max(_MIN_SIGNAL_TO_NOISE * noise, 10)


def _variance(histogram: Histogram, influence: Floats) -> float:
    """Return the delta-method variance, from each bin's sampling variance and noise.

    In a noised histogram, one person is added to each bin to keep the variance above zero.
    """
    spread = np.maximum(histogram.counts, 0) + (1 + histogram.noise**2 if histogram.noise else 0)
    return float(spread @ influence**2) / histogram.total**2


def _bounded(value: float, variance: float, confidence: float, bias: float = 0.0) -> Estimate:
    """Build an interval within [0, 1]. `bias` has a known sign, so it widens one end only."""
    margin = critical_value(confidence) * math.sqrt(variance)
    down, up = math.hypot(margin, min(bias, 0)), math.hypot(margin, max(bias, 0))
    value = min(1.0, max(0.0, value))
    return Estimate(value=value, low=max(0.0, value - down), high=min(1.0, value + up))
