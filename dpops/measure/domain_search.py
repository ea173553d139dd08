"""Finds the levels of a synthetic table's columns, from one row of each person, under a charge."""

import math
from collections import Counter

import numpy as np

from dpops.data.columns import Text
from dpops.data.operations import canonical, plainly_spelled
from dpops.measure.bins import bin_indices
from dpops.measure.feature_bins import coarse_edges, count_finely, edges_by_count
from dpops.noise.histogram import Floats, HistogramQuota
from dpops.noise.searches import ThresholdQuota
from dpops.project.domains import OTHER, Domain
from dpops.project.schema import MAX_VALUES

_MOST_INTERVALS = 32
# In deviations of the noise: the people whom an interval needs, and a count that stands out.
_LEAST, _SURE = 3.0, 4.0
# A value that this share of people have, such as a 40-hour week, is a level of its own.
_COMMON = 0.02
# Numbers with more decimals than this are written with about as many digits in all as a float has.
_FEW_DECIMALS, _DIGITS = 4, 6
# Intervals on both sides of those in use, as parts of their span, for tails and for growth.
_ROOM = np.array([0.15, 0.6, 3])
# The cell that holds zero lies within this.
_NEAR_ZERO = 1e-9


def category_domain(
    column: Text, missing: tuple[str, ...], quota: ThresholdQuota, known: tuple[str, ...] = ()
) -> Domain:
    """Find the values that many people share. Each is written in its commonest spelling.

    Spellings are counted apart, since one that a single person uses would reveal that person.
    The `known` values are public, and are kept however rare they are.
    """
    people: Counter[str] = Counter()
    counts = np.bincount(column.codes.astype(np.int64), minlength=len(column.values))
    for value, count in zip(column.values, counts.tolist(), strict=True):
        people[plainly_spelled(value)] += count
    blanks = set(map(canonical, ("", OTHER, *missing)))
    common = [value for value in quota.common_values(people) if canonical(value) not in blanks]
    spelled = {canonical(value): value for value in reversed([*known, *common][:MAX_VALUES])}
    return Domain.of_values(tuple(spelled[value] for value in sorted(spelled)))


def number_domain(
    numbers: Floats, declared: tuple[float, float] | None, quota: HistogramQuota
) -> Domain:
    """Find a number's decimals, and intervals that are narrow where there are many people."""
    known = numbers[~np.isnan(numbers)]
    edges, people, _ = count_finely(known, quota)
    used, common = people > 0, people > max(_SURE * quota.noise, _COMMON * people.sum())
    borders = edges[used[:-1] != used[1:]]
    decimals = _decimals(known, float(np.abs(borders).max(initial=0)) or 1, declared, quota)
    chosen = [
        borders,
        edges[common[:-1] | common[1:]],
        edges_by_count(edges, people, _LEAST * quota.noise, _MOST_INTERVALS),
        _even_steps(edges, people, quota.noise),
        _room(borders) if (abs(borders) > _NEAR_ZERO).any() else coarse_edges(declared),
    ]
    units, of_cells = (np.floor(of * 10.0**decimals) for of in (np.concatenate(chosen), edges))
    units, expected = np.unique(units), np.zeros(len(np.unique(units)) + 2, bool)
    # A cell that is narrower than the last decimal may hold no number that can be written.
    expected[bin_indices(of_cells[1:][used[1:-1] & (np.diff(of_cells) > 0)], units)] = True
    expected[:-2] |= used[np.searchsorted(of_cells, units)]
    return Domain(edges=tuple(units.tolist()), decimals=decimals, expected=tuple(expected.tolist()))


def _room(borders: Floats) -> Floats:
    """Edges beyond these. Below positive numbers they stop at zero, which is a level of its own."""
    low, high = borders.min(), borders.max()
    below, above = low - (high - low) * _ROOM, high + (high - low) * _ROOM
    if low >= -_NEAR_ZERO and below[-1] <= 0:
        below = np.append(below[below > 0], [0, -_NEAR_ZERO])
    return np.concatenate([below, above])


def _even_steps(edges: Floats, people: Floats, noise: float) -> Floats:
    """Edges that divide each crowded cell evenly, since a column's own count has less noise."""
    each = max(people.sum() / _MOST_INTERVALS, _LEAST * noise / 2)
    cells = zip(edges[:-1], edges[1:], (people[1:-1] / each).astype(int), strict=True)
    steps = [np.linspace(low, high, parts + 1) for low, high, parts in cells if parts > 1]
    return np.concatenate([edges[:0], *steps])


def _decimals(
    known: Floats, largest: float, declared: tuple[float, float] | None, quota: HistogramQuota
) -> int:
    """The most decimals that many people's numbers have."""
    needed = np.full(len(known), _FEW_DECIMALS + 1)
    for decimals in range(_FEW_DECIMALS, -1, -1):
        needed[np.round(known, decimals).astype(np.float32) == known.astype(np.float32)] = decimals
    counts = quota.histogram(needed, _FEW_DECIMALS + 2).above(_SURE)
    decimals = int(np.flatnonzero(counts).max(initial=0))
    if decimals > _FEW_DECIMALS:
        decimals = max(decimals, _DIGITS - math.ceil(math.log10(largest)))
    if declared:
        decimals = max(decimals, -math.floor(math.log10(declared[1] - declared[0])))
    return min(decimals, 30)
