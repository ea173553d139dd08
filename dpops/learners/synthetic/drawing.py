"""Draws from tables of probabilities, so that the rows' shares are close to those probabilities."""

import numpy as np

from dpops.noise.histogram import Floats
from dpops.noise.sampler import Indices

_GOLDEN = (5**0.5 - 1) / 2


def spread_evenly(groups: Indices, random: np.random.Generator) -> Floats:
    """A uniform number for each row. Those of each group's rows cover the unit interval evenly."""
    shuffled = random.permutation(len(groups))
    numbers = np.empty(len(groups))
    steps = random.random() + _GOLDEN * np.arange(len(groups))
    numbers[shuffled[np.argsort(groups[shuffled], kind="stable")]] = steps % 1
    return numbers


def draw(table: Floats, lines: Indices, uniform: Floats) -> Indices:
    """For each row, draw a place in its line of the table. Each line adds up to 1."""
    ends = np.cumsum(table, axis=1)
    ends = ends / ends[:, -1:] + np.arange(len(table))[:, None]
    found = np.searchsorted(ends.ravel(), lines + uniform, side="right") - lines * table.shape[1]
    return np.minimum(found, table.shape[1] - 1)
