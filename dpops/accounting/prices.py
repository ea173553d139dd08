"""Mechanisms' Rényi costs, from dp-accounting.

That library answers 0 for a NaN and can hang on negative noise, so it only ever sees mechanisms
that checked themselves, and what it returns is checked too.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

from dpops import extras
from dpops.accounting.curve import ORDERS, Curve
from dpops.accounting.mechanisms import DpSgd, Gaussian, Laplace, Mechanism
from dpops.errors import InputError

# A subsampled step's cost is the logarithm of a sum near 1, so rounding can leave it this far
# below the truth, even below zero. Adding it back keeps every price positive and an upper bound.
_ROUNDING = 1e-14


@lru_cache(maxsize=256)
def price(mechanism: Mechanism) -> Curve:
    return Curve(_costs(mechanism, ORDERS))


def price_at(mechanism: Mechanism, order: int) -> float:
    return _costs(mechanism, [order])[0]


def _costs(mechanism: Mechanism, orders: Sequence[int]) -> tuple[float, ...]:
    extras.require("accounting")
    import dp_accounting

    match mechanism:
        case DpSgd(sampling_rate=rate, noise_multiplier=noise, steps=repeats):
            event = dp_accounting.PoissonSampledDpEvent(rate, dp_accounting.GaussianDpEvent(noise))
        case Gaussian(noise_multiplier=noise, count=repeats):
            event = dp_accounting.GaussianDpEvent(noise)
        case Laplace(noise_multiplier=noise, count=repeats):
            event = dp_accounting.LaplaceDpEvent(noise)
    accountant = dp_accounting.rdp.RdpAccountant(list(orders))
    accountant.compose(event)
    costs = tuple(repeats * (float(cost) + _ROUNDING) for cost in accountant.rdp)
    if not all(0 < cost < math.inf for cost in costs):
        raise InputError(f"dp-accounting has no usable price for {mechanism}.")
    return costs
