"""Turns a synthetic table's values into levels and cells, and levels back into values."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpops.data.columns import Column, Text
from dpops.data.operations import canonical
from dpops.noise.histogram import Floats
from dpops.noise.sampler import Indices
from dpops.project.domains import OTHER, Domain
from dpops.project.schema import Schema, declared_range

# A table as it is written. Numbers have 64 bits, so that they keep their decimals.
Values = Mapping[str, Floats | Text]
# A line for each column, and in it each row's cell.
CellMatrix = NDArray[np.int16]
_STEEPEST_TAIL = 0.05


def domain_of(schema: Schema, name: str) -> Domain:
    assert schema.domains
    return schema.domains[name]


def levels_of(schema: Schema, name: str, domain: Domain, column: Column | Floats) -> Indices:
    """Each row's level, which depends on that row alone."""
    last = domain.level_count - 1
    if isinstance(column, Text):
        known = dict.fromkeys(map(canonical, ("", *schema.missing)), last)
        known |= {canonical(value): at for at, value in enumerate(domain.values or ())}
        of_values = [known.get(canonical(value), last - 1) for value in column.values]
        return np.array(of_values, np.int64).take(column.codes)
    units = in_units(schema, name, domain, column)
    return np.where(np.isnan(units), last, np.searchsorted(domain.edges, units))


def in_units(
    schema: Schema, name: str, domain: Domain, numbers: NDArray[np.floating[Any]]
) -> Floats:
    """Each number as a whole count of its column's last decimal, as it would be written."""
    within = within_range(schema, name, numbers.astype(np.float64))
    return np.asarray(np.rint(within * 10.0**domain.decimals))


def within_range(schema: Schema, name: str, numbers: Floats) -> Floats:
    return np.clip(numbers, *declared_range(schema.features[name]) or (-np.inf, np.inf))


def cells_of(
    schema: Schema, table: Mapping[str, Column | Floats], names: Iterable[str]
) -> CellMatrix:
    """Each row's cell in each of these columns."""
    lines = []
    for name in names:
        domain = domain_of(schema, name)
        lines.append(np.array(domain.cells, np.int16)[levels_of(schema, name, domain, table[name])])
    return np.array(lines)


def joint_cells(cells: CellMatrix, columns: Sequence[int], sizes: Sequence[int]) -> Indices:
    """Each row's place in the flattened table of these columns' cells."""
    places = np.zeros(cells.shape[1], np.int64)
    for column in columns:
        places *= sizes[column]
        places += cells[column]
    return places


def values_of(
    schema: Schema, name: str, levels: Indices, shares: Floats, random: np.random.Generator
) -> Floats | Text:
    """A value of each level. `shares` are those of the column's levels."""
    domain = domain_of(schema, name)
    if domain.values is not None:
        return Text(np.array([*domain.values, OTHER, ""], object), levels)
    ends = np.array([domain.edges[0] - 1, *domain.edges, domain.edges[-1] + 1, np.nan])
    widths, places = np.maximum(np.diff(ends), 1), random.random(len(levels))
    if len(used := np.flatnonzero(shares[:-1])) > 2:
        # An outermost level is wide, and most of its people lie near the level next to it.
        for outer, inner in ((used[0], used[1]), (used[-1], used[-2])):
            if abs(outer - inner) == 1:
                scale = shares[outer] / widths[outer] * widths[inner] / shares[inner]
                away = _falling(places[levels == outer], max(scale, _STEEPEST_TAIL))
                places[levels == outer] = away if outer > inner else 1 - away
    units = np.minimum(ends[levels] + 1 + np.floor(places * widths[levels]), ends[levels + 1])
    scale, (low, high) = (
        10.0**domain.decimals,
        within_range(schema, name, np.array([-1e300, 1e300])),
    )
    with np.errstate(over="ignore"):
        least, most = np.ceil(np.round(low * scale, 6)), np.floor(np.round(high * scale, 6))
    values: Floats = np.clip(units, least, most) / scale + 0.0
    return values


def _falling(uniform: Floats, scale: float) -> Floats:
    """Turn uniform numbers into those of an exponential distribution that is cut off at 1."""
    return np.asarray(-scale * np.log1p(uniform * np.expm1(-1 / scale)))
