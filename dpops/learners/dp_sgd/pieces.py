"""Piecewise-linear inputs over a number's bins (Gorishniy, Rubachev and Babenko, 2022)."""

from collections.abc import Hashable, Sequence
from itertools import pairwise

import numpy as np

from dpops.learners.saved_model.backend import tf
from dpops.measure.feature_bins import bins_of
from dpops.project.schema import Bins, Schema

# The shares of the people below each knot. The outer ones keep a long tail apart from the rest.
_RANKS = np.array([0.01, 0.2, 0.5, 0.8, 0.92, 0.955, 0.975, 0.995])
# The line is learnt sooner than the pieces that bend it, since its input is the larger.
_PIECE, _LINE, _MOST_DEVIATIONS = 0.6, 0.7, 10.0


class Pieces:
    """Gives each number a line, an input that rises between each two knots, and a missing flag.

    All inputs are 0 at the median, so that a typical row is short and is seldom clipped.
    """

    def __init__(self, schema: Schema, numbers: Sequence[str]) -> None:
        found = [_knots(bins_of(schema, name)) for name in numbers]
        lines = [(median, spread) for _, median, spread in found]
        pieces = [
            (at, low, high, high <= median)
            for at, (knots, median, _) in enumerate(found)
            for low, high in pairwise(knots)
        ]
        self.inputs: list[Hashable] = [(numbers[at], *rest) for at, *rest in pieces]
        self.inputs += [*zip(numbers, lines, strict=True), *((n, "missing") for n in numbers)]
        columns, self._low, self._high, self._below = np.array(pieces, np.float32).reshape(-1, 4).T
        self._columns = columns.astype(np.int32)
        self._median, self._spread = np.array(lines, np.float32).reshape(-1, 2).T

    def expand(self, numbers: tf.Tensor) -> list[tf.Tensor]:
        missing = tf.math.is_nan(numbers)
        numbers = tf.where(missing, self._median, numbers)
        values = tf.gather(numbers, self._columns, axis=1)
        risen = tf.clip_by_value((values - self._low) / (self._high - self._low), 0.0, 1.0)
        away = (numbers - self._median) / self._spread
        line = tf.asinh(tf.clip_by_value(away, -_MOST_DEVIATIONS, _MOST_DEVIATIONS))
        return [_PIECE * (risen - self._below), _LINE * line, tf.cast(missing, tf.float32)]


def _knots(bins: Bins) -> tuple[list[float], float, float]:
    """Choose knots among the edges. Also return the one at the median, and the spread."""
    edges, below = np.array(bins.edges), np.cumsum(bins.shares)[:-1]
    chosen = np.minimum(np.searchsorted(below, _RANKS), len(edges) - 1)
    # A tail that was too thin to count still gets one piece on each side.
    knots = np.unique(edges[[*chosen, 0, -1]])
    median = float(edges[chosen[_RANKS == 0.5][0]])
    spread = np.sqrt(np.dot(bins.shares, (np.append(edges, edges[-1]) - median) ** 2))
    return knots.tolist(), median, float(spread or 1)
