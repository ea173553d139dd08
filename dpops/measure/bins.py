"""Cells that hold about equally many people, placed by a histogram of their own.

Every cell adds noise, full or empty, so a few well-placed cells measure far better than a fine
fixed grid.
"""

import math

import numpy as np
from numpy.typing import NDArray

from dpops.noise.histogram import Allowance, Floats

# Suits log-odds: fine near zero, and reaching about ±16.
_GRID = np.sinh(np.linspace(-3.5, 3.5, 57))
_FEWEST, _MOST = 4, 64


def cell_count(people: float, noise: float) -> int:
    """More cells blur less and add more noise; this balances the two."""
    return min(_MOST, max(_FEWEST, round(math.sqrt(max(people, 0) / noise) / 2.5)))


def cells_of(values: Floats, edges: Floats) -> NDArray[np.int64]:
    """Each value's cell, from 0 to `len(edges)`. NaN counts as lowest."""
    return np.searchsorted(edges, np.nan_to_num(values, nan=-np.inf))


def find_edges(values: Floats, allowance: Allowance, later_noise: float) -> Floats:
    """Inner edges for a histogram that will have `later_noise`. Spends one histogram."""
    located = allowance.histogram(cells_of(values, _GRID[1:-1]), len(_GRID) - 1).above(2)
    cells = cell_count(located.sum(), later_noise)
    mass = np.concatenate([[0], np.cumsum(located + 1e-9)])
    edges: Floats = np.interp(np.arange(1, cells) / cells, mass / mass[-1], _GRID)
    return edges
