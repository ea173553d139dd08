"""Holds the rows during boosting, and lets out nothing of them but noised sums."""

from collections.abc import Mapping

import numpy as np

from dpops.learners.boosted.cells import Cells
from dpops.learners.boosted.ensemble import DEPTH, Ensemble, Term
from dpops.learners.boosted.evidence import Evidence
from dpops.learners.boosted.losses import Loss
from dpops.learners.sums import Sums
from dpops.noise.histogram import Floats, Histogram


class Residuals:
    """The rows' cells and labels, and their margins under the model as it grows.

    Args:
        people: The noised number of people.
    """

    def __init__(
        self, cells: Mapping[str, Cells], labels: Floats, sums: Sums, people: float
    ) -> None:
        self._cells, self._labels, self._sums, self.people = cells, labels, sums, people

    @property
    def sums_left(self) -> int:
        return self._sums.left

    def score_with(self, model: Ensemble) -> None:
        self._model, self._margins = model, model.margins(self._cells)

    def add(self, term: Term, change: Floats) -> None:
        """Follow a change in the values of one of the model's terms."""
        self._margins += change.take(self._model.cells_of(term, self._cells), axis=0)

    def count_classes(self, classes: int) -> Histogram:
        return self._count(self._labels.astype(np.int64), classes)

    def count_residuals(self, edges: Floats) -> Histogram:
        """Count a regression's residuals between these edges."""
        cells = np.searchsorted(edges, self._labels - self._margins[:, 0])
        return self._count(cells, len(edges) + 1)

    def _count(self, cells: Cells, size: int) -> Histogram:
        found = self._sums.by_cell(cells, np.ones((len(cells), 1)), size)
        return Histogram(found[:, 0], self._sums.noise)

    def measure(self, term: Term, loss: Loss) -> Evidence:
        """Spend one sum on the gradient and the curvature in each of a term's cells."""
        size = len(self._model.curves[term]) if isinstance(term, str) else 2**DEPTH
        cells = self._model.cells_of(term, self._cells)
        found = self._sums.by_cell(cells, loss.vectors(self._margins, self._labels), size)
        gradient, stretched = np.hsplit(found / self.people, 2)
        variance, stretch = (self._sums.noise / self.people) ** 2, loss.stretch * loss.scale
        return Evidence(gradient, stretched / stretch, variance, variance / stretch**2)
