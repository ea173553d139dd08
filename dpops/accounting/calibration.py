"""The least noise at which a mechanism costs no more than a given amount."""

import math
from dataclasses import replace
from typing import TypeVar

from dpops.accounting.filter import Filter, best_filter
from dpops.accounting.mechanisms import DpSgd, Gaussian, Laplace
from dpops.accounting.rdp import price, price_at
from dpops.accounting.validation import MAX_NOISE, MIN_NOISE
from dpops.errors import InputError

M = TypeVar("M", DpSgd, Gaussian, Laplace)

# Aiming this far under the target lets n shares of 1/n add up to at most 1 in floating point.
_MARGIN = 1e-9
_PRECISION = 1e-8


def calibrate(mechanism: M, limit: Filter, share: float) -> M:
    """The mechanism with the least noise that keeps it within a share of the filter's room."""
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
    """The filter under which a run that takes this share needs the least noise.

    Noise and order are improved in turn. When no order fits the run better at its present
    noise, no order allows less noise, so the first repeated order is the best one.
    """
    tried: list[Filter] = []
    limit = best_filter(epsilon, delta, delta_aside=aside)
    while limit not in tried:
        tried.append(limit)
        limit = best_filter(epsilon, delta, price(calibrate(run, limit, share)), aside)
    return limit
