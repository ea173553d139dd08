"""Holds people's cells while marginals are chosen and measured. Only noised results leave it."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from dpops.data.levels import CellMatrix, joint_cells
from dpops.learners.sums import Sums
from dpops.learners.synthetic.graph import Clique
from dpops.noise.histogram import Floats
from dpops.noise.searches import SelectionQuota


def count(cells: CellMatrix, clique: Clique, sizes: Sequence[int]) -> Floats:
    """The number of rows in each combination of the clique's cells, flattened."""
    size = math.prod(sizes[column] for column in clique)
    return np.bincount(joint_cells(cells, clique, sizes), minlength=size).astype(np.float64)


class PeoplesCells:
    """One row of each person, and the mechanisms through which it may be read."""

    def __init__(
        self, cells: CellMatrix, sizes: Sequence[int], sums: Sums, selection: SelectionQuota
    ) -> None:
        self._cells, self._sizes, self._sums, self._selection = cells, sizes, sums, selection
        self._exact: dict[Clique, Floats] = {}
        self.noise = sums.noise

    def measure(self, clique: Clique) -> Floats:
        """The noised number of people in each combination of the clique's cells."""
        shape, ones = [self._sizes[column] for column in clique], np.ones((self._cells.shape[1], 1))
        places = joint_cells(self._cells, clique, self._sizes)
        return self._sums.by_cell(places, ones, math.prod(shape)).reshape(shape)

    def choose(
        self,
        expected: Sequence[tuple[Clique, Floats]],
        allowances: Floats,
        eligible: Callable[[Clique], bool],
    ) -> Clique:
        """Choose, with noise, the clique whose counts are farthest from those that are expected.

        A clique's score is its L1 distance, which a person moves by at most 1, less its allowance.
        """
        for clique, _ in expected:
            if clique not in self._exact:
                self._exact[clique] = count(self._cells, clique, self._sizes)
        distances = np.array([np.abs(self._exact[of] - counts).sum() for of, counts in expected])
        chosen = self._selection.choose(
            distances - allowances, lambda at: eligible(expected[at][0])
        )
        return expected[chosen][0]
