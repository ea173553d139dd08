"""Rényi DP costs of mechanisms: from dp-accounting for sampled steps, else in closed form.

dp-accounting returns 0 for a NaN and can hang on negative noise, so it is given only validated
mechanisms, and its results are checked too.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

from dpops import extras
from dpops.accounting.curve import ORDERS, Curve
from dpops.accounting.mechanisms import DpSgd, Gaussian, Laplace, Mechanism
from dpops.accounting.mechanisms.guarantees import ApproxDp, GaussianDp, PureDp, Zcdp
from dpops.accounting.mechanisms.local_dp import RandomizedResponse
from dpops.accounting.mechanisms.searches import Selection
from dpops.accounting.mechanisms.sites import DistributedSkellam
from dpops.accounting.reduction import Basic, reduced
from dpops.errors import InputError

# A subsampled step's cost is the logarithm of a sum near 1, so rounding can leave it this far
# below the truth, even below zero. Adding it back keeps every price positive and an upper bound.
_ROUNDING = 1e-14


@lru_cache(maxsize=256)
def price(mechanism: Mechanism) -> Curve:
    """Return the mechanism's Rényi cost at every order."""
    total = Curve()
    for part in reduced(mechanism):
        delta = part.count * part.delta if isinstance(part, ApproxDp) else 0.0
        total += Curve(_costs(part, ORDERS), delta)
    return total


def price_at(mechanism: Mechanism, order: int) -> float:
    """Return the mechanism's Rényi cost at one order, which is faster than `price`."""
    return sum(_costs(part, [order])[0] for part in reduced(mechanism))


def pure_epsilon(mechanism: Mechanism) -> float:
    """Return the mechanism's ε at δ = 0, which is infinite unless it is pure DP."""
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
            # Binary randomised response is the worst case of ε-DP, and an (ε, δ)-DP release is
            # ε-DP except with probability δ (Kairouz, Oh and Viswanath, 2015).
            each = [_response_cost(epsilon, 2, order) for order in orders]
        case RandomizedResponse(choices=choices):
            epsilon = _response_epsilon(mechanism)
            each = [_response_cost(epsilon, choices, order) for order in orders]
        case Laplace(noise_multiplier=noise):
            each = [_laplace_cost(1 / noise, order) for order in orders]
        case Zcdp(rho=rho):
            each = [rho * order for order in orders]
        case Selection(noise_multiplier=noise):
            # It has a bounded range of ε = 2 / noise, so ρ = ε² / 8 (Cesar and Rogers, 2021).
            each = [order / (2 * noise**2) for order in orders]
        case GaussianDp(mu=mu):
            each = [mu**2 / 2 * order for order in orders]
        case Gaussian(noise_multiplier=noise):
            # Mironov (2017), Proposition 7.
            each = [order / (2 * noise**2) + _ROUNDING for order in orders]
        case DistributedSkellam(noise_multiplier=noise, scale=scale):
            # Agarwal, Kairouz and Liu (2021), Corollary 3.6. An integer vector's L1 norm is at most
            # the square of its L2 norm, and the bound only falls if a person has several sites.
            each = [
                order / (2 * noise**2) + (2 * order + 5) / (4 * noise**4 * scale**2) + _ROUNDING
                for order in orders
            ]
        case _:
            return _sampled_costs(mechanism, orders)
    return tuple(mechanism.count * cost for cost in each)


def _response_epsilon(mechanism: RandomizedResponse) -> float:
    noise = mechanism.noise_probability
    return math.log1p(mechanism.choices * (1 - noise) / noise)


def _response_cost(epsilon: float, choices: int, order: int) -> float:
    """Return the Rényi divergence of randomised response.

    The true answer is e^ε times as likely as each of the other choices.
    """
    shift = (order - 1) * epsilon
    true = 1 / (1 + (choices - 1) * math.exp(-epsilon))
    # The moment is 1 + true·(e^shift − 1)(1 − e^(−order·ε)), which loses no digits at a small ε.
    weight = true * -math.expm1(-order * epsilon)
    if shift > 700:
        return epsilon + math.log(weight) / (order - 1) + _ROUNDING
    return math.log1p(weight * math.expm1(shift)) / (order - 1) + _ROUNDING


def _laplace_cost(epsilon: float, order: int) -> float:
    """Return the Rényi divergence of the Laplace mechanism.

    Mironov (2017), Proposition 6. dp-accounting 0.4.3 has only a looser bound.
    """
    width = 2 * order - 1
    below = math.log1p((order - 1) / width * math.expm1(-width * epsilon))
    return epsilon + below / (order - 1) + _ROUNDING


def _sampled_costs(mechanism: DpSgd, orders: Sequence[int]) -> tuple[float, ...]:
    extras.require("accounting")
    import dp_accounting

    step = dp_accounting.GaussianDpEvent(mechanism.noise_multiplier)
    accountant = dp_accounting.rdp.RdpAccountant(list(orders))
    accountant.compose(dp_accounting.PoissonSampledDpEvent(mechanism.sampling_rate, step))
    costs = tuple(mechanism.steps * (float(cost) + _ROUNDING) for cost in accountant.rdp)
    if not all(0 < cost < math.inf for cost in costs):
        raise InputError(f"dp-accounting could not compute a valid privacy cost for {mechanism}.")
    return costs
