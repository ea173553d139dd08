"""The Rényi privacy filter, which decides whether a charge fits (Feldman and Zrnic, 2021).

Its order is chosen once, before any result is seen. This keeps the limit valid when each run's
settings depend on earlier results, which choosing the best order afterwards would not. The δ's of
approximate-DP releases are summed separately, under a cap that is fixed at the same time
(Whitehouse, Ramdas, Rogers and Wu, 2023).
"""

from dataclasses import dataclass

from dpops import arguments
from dpops.accounting.curve import ORDERS, Curve, conversion_term
from dpops.errors import InputError

MIN_EPSILON, MAX_EPSILON = 1e-3, 1e4
MIN_DELTA, MAX_DELTA = 1e-30, 0.1
MAX_ASIDE = 0.9
# Ten δ's of 1e-7 add up to just over 1e-6 in floats. The filter's own δ covers the excess.
_ROUNDING = 1 + 1e-12


@dataclass(frozen=True)
class Filter:
    """A limit (ε, δ), enforced at one fixed Rényi order."""

    epsilon: float
    delta: float
    order: int
    # The part of `delta` that is for approximate-DP releases.
    delta_aside: float = 0.0

    @property
    def room(self) -> float:
        """The total cost, at the filter's order, that the limit allows each person."""
        return self.epsilon - conversion_term(self.order, self.delta - self.delta_aside * _ROUNDING)

    def share(self, curve: Curve) -> float:
        """Return the curve's cost as a fraction of `room`."""
        return curve.at(self.order) / self.room

    def admits(self, total: Curve) -> bool:
        """Return whether a person's total cost is within both `room` and `delta_aside`."""
        return total.at(self.order) <= self.room and total.delta <= self.delta_aside * _ROUNDING


def best_filter(
    epsilon: float, delta: float, typical: Curve | None = None, delta_aside: float = 0.0
) -> Filter:
    """Return the filter for this limit whose order allows the most runs of cost `typical`.

    Without `typical`, the order is chosen for Gaussian mechanisms.
    """
    epsilon = arguments.number("epsilon", epsilon, MIN_EPSILON, MAX_EPSILON)
    delta = arguments.number("delta", delta, MIN_DELTA, MAX_DELTA)
    aside = arguments.number("delta_aside", delta_aside, 0, MAX_ASIDE * delta * _ROUNDING)
    usable = [f for order in ORDERS if (f := Filter(epsilon, delta, order, aside)).room > 0]
    if not usable:
        raise InputError(
            f"A limit of ε = {epsilon:g} at δ = {delta:g} leaves no room for any release. "
            "Raise epsilon or delta."
        )
    curve = typical or Curve(tuple(float(order) for order in ORDERS))
    return min(usable, key=lambda candidate: candidate.share(curve))
