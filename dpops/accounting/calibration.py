"""Noise calibration: finds the smallest noise multiplier that keeps a cost within a target."""

import math
from dataclasses import replace
from typing import TypeVar

from dpops.accounting.filter import Filter, best_filter
from dpops.accounting.mechanisms import DpSgd, Gaussian, Laplace
from dpops.accounting.mechanisms.searches import Selection, ThresholdedHistogram
from dpops.accounting.rdp import price, price_at
from dpops.accounting.validation import MAX_NOISE, MIN_NOISE
from dpops.errors import InputError

M = TypeVar("M", DpSgd, Gaussian, Laplace, Selection, ThresholdedHistogram)

# Aiming this far under the target lets n shares of 1/n add up to at most 1 in floating point.
_MARGIN = 1e-9
_PRECISION = 1e-8


def calibrate(mechanism: M, limit: Filter, share: float) -> M:
    """Return the mechanism with the least noise at which it costs at most `share` of the limit."""
    target = share * limit.room * (1 - _MARGIN)

    def fits(noise: float) -> bool:
        return price_at(replace(mechanism, noise_multiplier=noise), limit.order) <= target

    low, high = MIN_NOISE, MAX_NOISE
    if not fits(high):
        raise InputError(
            f"No amount of noise fits in {share:.2g} of a budget of ε = {limit.epsilon:g}. "
            "Plan fewer cycles or fewer steps."
        )
    while high > low * (1 + _PRECISION):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if fits(middle) else (middle, high)
    return replace(mechanism, noise_multiplier=high)


def filter_for(epsilon: float, delta: float, run: M, share: float, aside: float = 0.0) -> Filter:
    """Return the filter whose Rényi order lets `run` use the least noise within `share`.

    It alternates between calibrating the noise and choosing the best order for that noise. When no
    order makes the run cheaper at its current noise, no order allows less noise, so the first order
    that repeats is the best. `aside` is the filter's `delta_aside`.
    """
    tried: list[Filter] = []
    limit = best_filter(epsilon, delta, delta_aside=aside)
    while limit not in tried:
        tried.append(limit)
        limit = best_filter(epsilon, delta, price(calibrate(run, limit, share)), aside)
    return limit
