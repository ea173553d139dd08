"""The charts' geometry. charts.html draws it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from dpops.ledger.stored_results import Estimate
from dpops.monitoring.budget_history import Count

Point = tuple[float, float]
_MAX_STEPS, _MAX_FORECAST = 400, 24


@dataclass(frozen=True)
class PlotArea:
    """Maps x from 0 to `last`, and y from `low` to `high`, to a picture's coordinates."""

    width: int
    height: int
    last: float = 1
    low: float = 0
    high: float = 1
    left: ClassVar = 48
    top: ClassVar = 14

    @property
    def right(self) -> int:
        return self.width - 16

    @property
    def bottom(self) -> int:
        return self.height - 42

    def x(self, value: float) -> float:
        return round(self.left + (self.right - self.left) * value / self.last, 1)

    def y(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low)
        return round(self.bottom - (self.bottom - self.top) * share, 1)

    def points(self, line: Iterable[Point]) -> str:
        return " ".join(f"{self.x(x)},{self.y(y)}" for x, y in line)

    def whole_numbers(self) -> range:
        step = math.ceil(self.last / 12)
        return range(step, int(self.last) + 1, step)


@dataclass(frozen=True)
class BurnDown:
    frame: PlotArea
    left: list[Point]
    forecast: list[Point]


def burn_down(used: Sequence[float], cycles_left: int | None, share: float | None) -> BurnDown:
    """The share left after each payment, and where the cycles that still fit would take it."""
    every = [(float(number), 1 - spent) for number, spent in enumerate([0.0, *used])]
    left = [*every[: -1 : math.ceil(len(every) / _MAX_STEPS)], every[-1]]
    (paid, now), more = left[-1], min(cycles_left or 0, max(_MAX_FORECAST, len(used)))
    forecast = [(paid, now), (paid + more, now - more * share)] if more and share else []
    return BurnDown(PlotArea(640, 290, max(paid + more, 1) + 0.25, min(0, now)), left, forecast)


def most_true_positives(epsilon: float, delta: float) -> list[Point]:
    """The corners of the region that (ε, δ) allows any attack (Kairouz, Oh and Viswanath, 2015)."""
    corner = (1 - delta) * math.exp(-epsilon) / (1 + math.exp(-epsilon))
    return [(0, delta), (corner, 1 - corner), (1 - delta, 1), (1, 1)]


def around(aucs: Sequence[Estimate], limit: float) -> PlotArea:
    """A frame that holds these intervals, chance and the limit."""
    low = math.floor(20 * min(0.49, *(auc.low for auc in aucs))) / 20
    high = math.ceil(20 * max(limit + 0.01, *(auc.high for auc in aucs))) / 20
    return PlotArea(400, 250, len(aucs) + 0.5, low, high)


def over(counts: Sequence[Count]) -> PlotArea:
    """A frame from no people up to a round number above every count and what it needed."""
    most = max(1, *(max(count.with_room.high, count.needed) for count in counts))
    step = 4 * 10 ** max(0, math.floor(math.log10(most)) - 1)
    return PlotArea(640, 290, len(counts) + 0.5, 0, step * math.ceil(most / step))
