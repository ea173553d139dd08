"""Mechanisms' Rényi costs: from dp-accounting for Gaussian noise, and in closed form for the rest.

That library answers 0 for a NaN and can hang on negative noise, so it only ever sees mechanisms
that checked themselves, and what it returns is checked too.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

from dpops import extras
from dpops.accounting.curve import ORDERS, Curve
from dpops.accounting.mechanisms import DpSgd, Gaussian, Laplace, Mechanism
from dpops.accounting.mechanisms.guarantees import ApproxDp, GaussianDp, PureDp, Zcdp
from dpops.accounting.mechanisms.local_dp import RandomizedResponse
from dpops.accounting.reduction import Basic, reduced
from dpops.errors import InputError

# A subsampled step's cost is the logarithm of a sum near 1, so rounding can leave it this far
# below the truth, even below zero. Adding it back keeps every price positive and an upper bound.
_ROUNDING = 1e-14


@lru_cache(maxsize=256)
def price(mechanism: Mechanism) -> Curve:
    total = Curve()
    for part in reduced(mechanism):
        delta = part.count * part.delta if isinstance(part, ApproxDp) else 0.0
        total += Curve(_costs(part, ORDERS), delta)
    return total


def price_at(mechanism: Mechanism, order: int) -> float:
    return sum(_costs(part, [order])[0] for part in reduced(mechanism))


def pure_epsilon(mechanism: Mechanism) -> float:
    """The ε at which the mechanism is private with δ = 0. It is infinite for most."""
    total = 0.0
    for part in reduced(mechanism):
        match part:
            case PureDp(epsilon=epsilon):
                total += part.count * epsilon
            case Laplace(noise_multiplier=noise):
                total += part.count / noise
            case RandomizedResponse():
                total += part.count * _response_epsilon(part)
            case _:
                return math.inf
    return total


def _costs(mechanism: Basic, orders: Sequence[int]) -> tuple[float, ...]:
    match mechanism:
        case PureDp(epsilon=epsilon) | ApproxDp(epsilon=epsilon):
            # No ε-DP release diverges more than a yes or no randomised at that ε, and an (ε, δ)
            # one is ε-DP but for a chance of δ (Kairouz, Oh and Viswanath, 2015).
            each = [_response(epsilon, 2, order) for order in orders]
        case RandomizedResponse(choices=choices):
            each = [_response(_response_epsilon(mechanism), choices, order) for order in orders]
        case Laplace(noise_multiplier=noise):
            each = [_laplace(1 / noise, order) for order in orders]
        case Zcdp(rho=rho):
            each = [rho * order for order in orders]
        case GaussianDp(mu=mu):
            each = [mu**2 / 2 * order for order in orders]
        case _:
            return _gaussian(mechanism, orders)
    return tuple(mechanism.count * cost for cost in each)


def _response_epsilon(mechanism: RandomizedResponse) -> float:
    noise = mechanism.noise_probability
    return math.log1p(mechanism.choices * (1 - noise) / noise)


def _response(epsilon: float, choices: int, order: int) -> float:
    """The divergence of an answer that is e^ε times as likely to be the true one as any other."""
    shift = (order - 1) * epsilon
    true = 1 / (1 + (choices - 1) * math.exp(-epsilon))
    # The moment is 1 + true·(e^shift − 1)(1 − e^(−order·ε)), which loses no digits at a small ε.
    weight = true * -math.expm1(-order * epsilon)
    if shift > 700:
        return epsilon + math.log(weight) / (order - 1) + _ROUNDING
    return math.log1p(weight * math.expm1(shift)) / (order - 1) + _ROUNDING


def _laplace(epsilon: float, order: int) -> float:
    """Mironov (2017), Proposition 6. dp-accounting 0.4.3 has only a looser bound."""
    width = 2 * order - 1
    below = math.log1p((order - 1) / width * math.expm1(-width * epsilon))
    return epsilon + below / (order - 1) + _ROUNDING


def _gaussian(mechanism: DpSgd | Gaussian, orders: Sequence[int]) -> tuple[float, ...]:
    extras.require("accounting")
    import dp_accounting

    match mechanism:
        case DpSgd(sampling_rate=rate, noise_multiplier=noise, steps=repeats):
            event = dp_accounting.PoissonSampledDpEvent(rate, dp_accounting.GaussianDpEvent(noise))
        case Gaussian(noise_multiplier=noise, count=repeats):
            event = dp_accounting.GaussianDpEvent(noise)
    accountant = dp_accounting.rdp.RdpAccountant(list(orders))
    accountant.compose(event)
    costs = tuple(repeats * (float(cost) + _ROUNDING) for cost in accountant.rdp)
    if not all(0 < cost < math.inf for cost in costs):
        raise InputError(f"dp-accounting has no usable price for {mechanism}.")
    return costs
