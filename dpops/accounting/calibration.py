"""Noise calibration: finds the smallest noise multiplier that keeps a cost within a target."""

import math
from dataclasses import replace
from functools import lru_cache
from typing import TypeVar

from dpops.accounting.filter import Filter, best_filter
from dpops.accounting.mechanisms import DpSgd, Gaussian, Laplace, Mechanism
from dpops.accounting.mechanisms.searches import Selection, ThresholdedHistogram
from dpops.accounting.mechanisms.sites import DistributedSkellam
from dpops.accounting.mechanisms.training import Pate
from dpops.accounting.rdp import price, price_at
from dpops.accounting.validation import MAX_NOISE, MIN_NOISE
from dpops.errors import InputError

# The mechanisms whose noise can be set to fit a share.
Tunable = DpSgd | Gaussian | Laplace | Selection | ThresholdedHistogram | Pate | DistributedSkellam
M = TypeVar("M", bound=Tunable)

# Aiming this far under the target lets n shares of 1/n add up to at most 1 in floating point.
_MARGIN = 1e-9
_PRECISION = 1e-8


def with_noise(mechanism: M, noise: float) -> M:
    """Return the same mechanism with this noise multiplier or, for PATE, standard deviation."""
    field = "noise_sd" if isinstance(mechanism, Pate) else "noise_multiplier"
    return replace(mechanism, **{field: noise})  # type: ignore[arg-type]


def same_but_for_noise(first: Mechanism, second: Tunable) -> bool:
    return isinstance(first, type(second)) and with_noise(first, 1) == with_noise(second, 1)


def calibrate(mechanism: M, limit: Filter, share: float) -> M:
    """Return the mechanism with the least noise at which it costs at most `share` of the limit."""
    return with_noise(mechanism, _least_noise(mechanism, limit, share))


# A run plans the same cycle several times, and a site does for every instalment.
@lru_cache(maxsize=256)
def _least_noise(mechanism: Tunable, limit: Filter, share: float) -> float:
    target = share * limit.room * (1 - _MARGIN)

    def fits(noise: float) -> bool:
        return price_at(with_noise(mechanism, noise), limit.order) <= target

    low, high = MIN_NOISE, MAX_NOISE
    if not fits(high):
        raise InputError(
            f"No amount of noise fits in {share:.2g} of a budget of ε = {limit.epsilon:g}. "
            "Plan fewer cycles or fewer steps."
        )
    while high > low * (1 + _PRECISION):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if fits(middle) else (middle, high)
    return high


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
