"""Cells that hold about equally many people, placed by a histogram of their own.

Every cell adds noise, full or empty, so a few well-placed cells measure far better than a fine
fixed grid.
"""

import math
from collections.abc import Sequence

import numpy as np

from dpops.noise.histogram import Floats, Histogram, HistogramQuota
from dpops.noise.sampler import Indices

# Suits log-odds: fine near zero, and reaching about ±16.
_GRID = np.sinh(np.linspace(-3.5, 3.5, 57))
_FEWEST, _MOST = 4, 64


def cell_count(people: float, noise: float) -> int:
    """More cells blur less and add more noise; this balances the two."""
    return min(_MOST, max(_FEWEST, round(math.sqrt(max(people, 0) / noise) / 2.5)))


def cells_of(values: Floats, edges: Floats) -> Indices:
    """Each value's cell, from 0 to `len(edges)`. NaN counts as lowest."""
    return np.searchsorted(edges, np.nan_to_num(values, nan=-np.inf))


def histograms_by_part(
    values: Floats, parts: Indices, quota: HistogramQuota, edges: Sequence[Floats]
) -> list[Histogram]:
    """A histogram for each part, with its own edges. A person is in one part, so it spends one."""
    starts = np.cumsum([0, *(len(of_part) + 1 for of_part in edges)])
    cells = np.zeros(len(values), np.int64)
    for part, of_part in enumerate(edges):
        cells[parts == part] = starts[part] + cells_of(values[parts == part], of_part)
    whole = quota.histogram(cells, starts[-1])
    return [Histogram(counts, whole.noise) for counts in np.split(whole.counts, starts[1:-1])]


def find_edges_by_part(
    values: Floats,
    parts: Indices,
    count: int,
    quota: HistogramQuota,
    later_noise: float,
    top_shares: Sequence[float] = (),
) -> list[Floats]:
    """Each part's inner edges, for histograms that will have `later_noise`. Spends one histogram.

    Each of `top_shares` gets an edge of its own, if that many people would stand out from noise.
    """
    edges = []
    for histogram in histograms_by_part(values, parts, quota, [_GRID[1:-1]] * count):
        located = histogram.above(2.5)
        people = located.sum()
        cells = cell_count(people, later_noise)
        tops = [1 - share for share in top_shares if share * people > 4 * later_noise]
        # The even layer takes over when too few people show, and gives fixed, sensible edges.
        mass = np.concatenate([[0], np.cumsum(located + 2 * histogram.noise / len(located))])
        edges.append(np.interp([*np.arange(1, cells) / cells, *tops], mass / mass[-1], _GRID))
    return edges
