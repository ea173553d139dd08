"""Rényi curves: the one currency in which the ledger adds up privacy loss."""

import math
from dataclasses import dataclass

# Stored curves are positional, so this grid is part of the ledger's format. The orders are
# integers because dp-accounting's releases agree on those and differ on fractional ones.
ORDERS = (*range(2, 65), 72, 80, 96, 112, 128, 160, 192, 256, 320, 384, 512, 640, 768, 1024)


def conversion_term(order: int, delta: float) -> float:
    """What turning Rényi DP at this order into (ε, δ)-DP adds to ε.

    Canonne, Kamath and Steinke (2020), Proposition 12.
    """
    return math.log1p(-1 / order) - math.log(delta * order) / (order - 1)


@dataclass(frozen=True)
class Curve:
    """A bound on the Rényi divergence at each of `ORDERS`. Composition is addition."""

    costs: tuple[float, ...] = (0.0,) * len(ORDERS)

    def __post_init__(self) -> None:
        if len(self.costs) != len(ORDERS) or not all(0 <= c < math.inf for c in self.costs):
            raise ValueError("A curve needs a finite, non-negative cost at every order.")

    def __add__(self, other: "Curve") -> "Curve":
        return Curve(tuple(a + b for a, b in zip(self.costs, other.costs, strict=True)))

    def at(self, order: int) -> float:
        return self.costs[ORDERS.index(order)]

    def epsilon(self, delta: float) -> float:
        """ε at the best order: a guarantee only for a schedule that was fixed in advance."""
        if not any(self.costs):
            return 0.0
        pairs = zip(ORDERS, self.costs, strict=True)
        return max(0.0, min(cost + conversion_term(order, delta) for order, cost in pairs))
