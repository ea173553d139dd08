"""A graphical model of cells, held as a table of conditional probabilities for each column."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpops.data.levels import CellMatrix, joint_cells
from dpops.learners.synthetic.drawing import draw, spread_evenly
from dpops.noise.histogram import Floats

# Some columns, by their numbers.
Clique = tuple[int, ...]
_LEAST_CHANCE = 1e-30


def elimination_scopes(cliques: Iterable[Clique], sizes: Sequence[int]) -> list[Clique]:
    """Order the columns so that summing them out one by one needs small tables.

    Returns:
        For each column in that order, the column and then the later ones that its table involves.
    """
    linked: dict[int, set[int]] = {column: {column} for column in range(len(sizes))}
    for clique in cliques:
        for column in clique:
            linked[column].update(clique)
    costs = {column: math.prod(sizes[at] for at in linked[column]) for column in linked}
    scopes = []
    while costs:
        first = min(costs, key=costs.__getitem__)
        del costs[first]
        scopes.append((first, others := linked.pop(first) - {first}))
        for column in others:
            linked[column] = (linked[column] | others) - {first}
            costs[column] = math.prod(sizes[at] for at in linked[column])
    rank = {column: at for at, (column, _) in enumerate(scopes)}
    return [(column, *sorted(others, key=rank.__getitem__)) for column, others in scopes]


def model_size(cliques: Iterable[Clique], sizes: Sequence[int]) -> int:
    """The number of probabilities in a model that can fit the marginals of these cliques."""
    return sum(math.prod(sizes[at] for at in scope) for scope in elimination_scopes(cliques, sizes))


@dataclass(frozen=True)
class GraphicalModel:
    """Each table gives the first column of its scope, on its first axis, given the others."""

    scopes: Sequence[Clique]
    tables: Sequence[Floats]

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "GraphicalModel":
        return cls(list(map(tuple, stored["scopes"])), list(map(np.array, stored["tables"])))

    def to_json(self) -> dict[str, Any]:
        return {"scopes": self.scopes, "tables": [np.round(t, 9).tolist() for t in self.tables]}

    @property
    def finite(self) -> bool:
        return all(np.isfinite(table).all() for table in self.tables)

    def draw(self, rows: int, random: np.random.Generator) -> CellMatrix:
        cells, sizes = np.zeros((len(self.scopes), rows), np.int16), self._sizes()
        for (column, *given), table in reversed(list(zip(self.scopes, self.tables, strict=True))):
            lines = joint_cells(cells, given, sizes)
            cells[column] = draw(
                table.reshape(len(table), -1).T, lines, spread_evenly(lines, random)
            )
        return cells

    def log_density(self, cells: CellMatrix) -> Floats:
        sizes, total = self._sizes(), np.zeros(cells.shape[1])
        for scope, table in zip(self.scopes, self.tables, strict=True):
            total += np.log(np.maximum(table.ravel(), _LEAST_CHANCE))[
                joint_cells(cells, scope, sizes)
            ]
        return total

    def _sizes(self) -> list[int]:
        sizes = {
            scope[0]: len(table) for scope, table in zip(self.scopes, self.tables, strict=True)
        }
        return [sizes[column] for column in range(len(sizes))]


class Inference:
    """Computes the marginals of some cliques from their log-potentials, by bucket elimination."""

    def __init__(self, cliques: Sequence[Clique], sizes: Sequence[int]) -> None:
        self._scopes = scopes = elimination_scopes(cliques, sizes)
        self._shapes = [tuple(sizes[at] for at in scope) for scope in scopes]
        rank = {scope[0]: at for at, scope in enumerate(scopes)}

        def placed(clique: Clique) -> _Place:
            bucket = min(rank[column] for column in clique)
            return _Place(
                bucket,
                tuple(np.argsort([rank[column] for column in clique]).tolist()),
                tuple(at for at, column in enumerate(scopes[bucket]) if column not in clique),
            )

        self._cliques = [placed(clique) for clique in cliques]
        self._messages = [placed(scope[1:]) if scope[1:] else None for scope in scopes]

    def run(self, potentials: Sequence[Floats]) -> tuple[float, list[Floats], GraphicalModel]:
        """Return the logarithm of the partition function, the marginals, and the model."""
        logs, log_total, tables = [np.zeros(shape) for shape in self._shapes], 0.0, []
        for place, potential in zip(self._cliques, potentials, strict=True):
            logs[place.bucket] += place.spread(potential)
        for own, onward in zip(logs, self._messages, strict=True):
            table = np.exp(own - (top := own.max(axis=0)))
            tables.append(table / (totals := table.sum(axis=0)))
            if onward:
                logs[onward.bucket] += onward.spread(top + np.log(totals))
            else:
                log_total += float(top + np.log(totals))
        joints = list(tables)
        for at, onward in reversed(list(enumerate(self._messages))):
            if onward:
                joints[at] = tables[at] * onward.summed(joints[onward.bucket])
        marginals = [place.summed(joints[place.bucket]) for place in self._cliques]
        return log_total, marginals, GraphicalModel(self._scopes, tables)


@dataclass(frozen=True)
class _Place:
    """Where a clique lies in a bucket's table: the order of its own axes, and the other axes."""

    bucket: int
    order: tuple[int, ...]
    others: tuple[int, ...]

    def spread(self, table: Floats) -> Floats:
        return np.expand_dims(table.transpose(self.order), self.others)

    def summed(self, table: Floats) -> Floats:
        return np.asarray(table.sum(self.others)).transpose(np.argsort(self.order))
