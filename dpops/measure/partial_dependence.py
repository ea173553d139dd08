"""Finds each feature's effect by scoring dummy rows (Friedman, 2001). It reads no real row."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from dpops.data.encoding import Encoder
from dpops.noise.histogram import Floats
from dpops.project.effects import Effect
from dpops.project.schema import Bins, Schema

_EVEN_BINS, _MOST_BACKGROUNDS = 16, 64
# Rows times inputs: for all the work if one background row allows that, and for one call.
_WORK, _WORK_AT_ONCE = 2e8, 2e7


def centred_effect(
    feature: str, edges: tuple[float, ...] | None, shares: Floats, values: Floats
) -> Effect:
    changes = np.nan_to_num(values - shares @ values, posinf=0, neginf=0)
    rounded = tuple(tuple(float(f"{change:.4g}") for change in of_cell) for of_cell in changes)
    return Effect(feature=feature, edges=edges, shares=shares.round(5).tolist(), changes=rounded)


def partial_dependence(
    encoder: Encoder, margins: Callable[[NDArray[np.float32], NDArray[np.int16]], Floats]
) -> list[Effect]:
    """Move one feature at a time through its cells, and average over rows of the others.

    Args:
        margins: Gives the model's log-odds, or its predictions, for encoded rows.
    """
    bins = {name: _bins(encoder.schema, name) for name in encoder.numbers}
    points = {name: _points(of) for name, of in bins.items()}
    shares = {name: np.append(of.shares, 0) / sum(of.shares) for name, of in bins.items()}
    for name in encoder.texts:
        points[name] = np.arange(slots := len(encoder.slot_names(name)), dtype=float)
        used = len(encoder.declared_values(name)) or slots - 1
        shares[name] = (points[name] < used) / used
    width, random = sum(map(len, points.values())), np.random.default_rng(0)
    count = int(np.clip(_WORK / width**2, 1, _MOST_BACKGROUNDS))
    others = np.column_stack([random.choice(points[n], count, p=shares[n]) for n in points])

    def scored(column: int, values: Floats) -> Floats:
        rows = np.tile(others, (len(values), 1))
        rows[:, column] = np.repeat(values, count)
        numbers, slots = np.hsplit(rows, [len(bins)])
        found = margins(numbers.astype(np.float32), slots.astype(np.int16))
        return np.asarray(found.reshape(len(values), count, -1).mean(axis=1), np.float64)

    effects = []
    for column, (name, values) in enumerate(points.items()):
        parts = np.array_split(values, 1 + int(len(values) * count * width / _WORK_AT_ONCE))
        found = np.concatenate([scored(column, part) for part in parts])
        edges = bins[name].edges if name in bins else None
        effects.append(centred_effect(name, edges, shares[name], found))
    return effects


def _bins(schema: Schema, name: str) -> Bins:
    """A number's bins or, for a model that has none, even ones across its range."""
    if found := (schema.found_bins or {}).get(name):
        return found
    low, high = schema.range_of(name) or (0, 100)
    edges = np.linspace(low, high, _EVEN_BINS + 1)[:-1]
    return Bins(edges=edges.tolist(), shares=(1 / (_EVEN_BINS + 1),) * (_EVEN_BINS + 1))


def _points(bins: Bins) -> Floats:
    """A value in each bin, and then a missing one."""
    last, *before = bins.edges[::-1]
    return np.array([*bins.edges, last + (last - before[0] if before else 1), np.nan])
