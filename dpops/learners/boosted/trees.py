"""Draws the splits of a tree at random, favouring what the curves found. It reads no row."""

from collections.abc import Collection, Mapping

import numpy as np

from dpops.learners.boosted.ensemble import DEPTH, Split, Tree
from dpops.noise.histogram import Floats

# The chance of a feature or a cut that shows no effect, as a part of the mean chance. Features can
# matter together although neither matters alone.
_FLOOR = 0.15
# A log-likelihood gain that is small enough to be luck.
LUCKY_GAIN = 3.0


def strength(values: Floats, shares: Floats) -> float:
    """The standard deviation of a curve's values among people."""
    return float(np.sqrt(shares @ np.sum((values - shares @ values) ** 2, axis=1)))


class TreeDrawer:
    """Draws trees, and learns from their gains which features interact.

    Args:
        curves: Each feature's values.
        shares: The share of the people in each of its cells.
        numbers: The features whose cells are in order.
    """

    def __init__(
        self,
        curves: Mapping[str, Floats],
        shares: Mapping[str, Floats],
        numbers: Collection[str],
        random: np.random.Generator,
    ) -> None:
        self._curves, self._shares, self._numbers, self._random = curves, shares, numbers, random
        self._names = list(curves)
        self._chances = _with_floor(np.array([strength(curves[n], shares[n]) for n in curves]))
        self._gains, self._uses = np.zeros(len(curves)), np.zeros(len(curves))

    def draw(self) -> Tree:
        usual = self._gains.sum() / max(self._uses.sum(), 1)
        chances = self._chances * ((self._gains + 2 * usual) / (self._uses + 2) + LUCKY_GAIN)
        splits = []
        for _ in range(DEPTH):
            chosen = self._random.choice(len(chances), p=chances / chances.sum())
            chances[chosen] *= 0.3
            splits.append(self._split(self._names[chosen]))
        return tuple(splits)

    def record(self, tree: Tree, gain: float) -> None:
        used = [self._names.index(split.feature) for split in tree]
        self._gains[used] += gain
        self._uses[used] += 1

    def _split(self, name: str) -> Split:
        shares = self._shares[name]
        values = self._curves[name] @ self._random.normal(size=self._curves[name].shape[1])
        values -= shares @ values
        order = np.argsort(values, kind="stable")
        if name in self._numbers:
            # Missing values go with the end of the curve that they are more like.
            with_low = abs(values[-1] - values[0]) < abs(values[-1] - values[-2])
            order = np.roll(np.arange(len(values)), int(with_low))
        below, moment = np.cumsum(shares[order])[:-1], np.cumsum((shares * values)[order])[:-1]
        balance = np.maximum(below * (1 - below), 1e-9)
        chances = _with_floor(moment**2 / balance) * np.sqrt(balance)
        if name not in self._numbers:
            chances *= 1e-9 + (shares[order][:-1] > 0)
        cut = 1 + self._random.choice(len(chances), p=chances / chances.sum())
        return Split(name, tuple(sorted(min(order[:cut].tolist(), order[cut:].tolist(), key=len))))


def _with_floor(scores: Floats) -> Floats:
    return np.asarray(scores / max(scores.mean(), 1e-300) + _FLOOR)
