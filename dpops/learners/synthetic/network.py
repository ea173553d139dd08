"""A trained autoregressive network in NumPy, so that rows can be drawn without TensorFlow.

Each column's logits are a sum over the cells of the columns before it, plus a function of one small
hidden layer that those cells feed (Larochelle and Murray, 2011).
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import log_softmax, softmax

from dpops.data.levels import CellMatrix
from dpops.learners.synthetic.drawing import draw, spread_evenly
from dpops.noise.histogram import Floats

_CALIBRATION_ROWS, _CALIBRATION_STEPS = 30_000, 8
_TINY = 1e-9


@dataclass(frozen=True)
class Network:
    """The weights. Each list has an entry for each column, in the order in which they are drawn.

    Attributes:
        order: The number of each of those columns in the table.
        to_hidden: What each of the column's cells adds to the hidden layer, for later columns.
        kernels: A line for each cell of the columns before it, and then for each hidden unit.
    """

    order: Sequence[int]
    to_hidden: Sequence[Floats]
    kernels: Sequence[Floats]
    biases: Sequence[Floats]

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Network":
        parts = (list(map(np.array, stored[name])) for name in ("to_hidden", "kernels", "biases"))
        return cls(stored["order"], *parts)

    def to_json(self) -> dict[str, Any]:
        weights = {name: part for name, part in vars(self).items() if name != "order"}
        rounded = {name: [np.round(w, 6).tolist() for w in part] for name, part in weights.items()}
        return {"order": self.order} | rounded

    @property
    def finite(self) -> bool:
        return all(np.isfinite(w).all() for w in (*self.to_hidden, *self.kernels, *self.biases))

    def draw(self, rows: int, random: np.random.Generator) -> CellMatrix:
        cells = np.zeros((len(self.order), rows), np.int16)
        for column, logits in self._logits(cells):
            cells[column] = _drawn(logits, random)
        return cells

    def log_density(self, cells: CellMatrix) -> Floats:
        total, rows = np.zeros(cells.shape[1]), np.arange(cells.shape[1])
        for column, logits in self._logits(cells):
            total += log_softmax(logits, axis=1)[rows, cells[column]]
        return total

    def calibrated(self, shares: Sequence[Floats], random: np.random.Generator) -> "Network":
        """Shift the biases until each column's cells have these shares, which clipping distorts."""
        cells, biases = np.zeros((len(self.order), _CALIBRATION_ROWS), np.int16), []
        for (column, logits), bias in zip(self._logits(cells), self.biases, strict=True):
            shift = np.zeros_like(bias)
            for _ in range(_CALIBRATION_STEPS):
                drawn = softmax(logits + shift, axis=1).mean(axis=0)
                shift += np.log(shares[column] + _TINY) - np.log(drawn + _TINY)
            cells[column] = _drawn(logits + shift, random)
            biases.append(bias + shift)
        return replace(self, biases=biases)

    def _logits(self, cells: CellMatrix) -> Iterator[tuple[int, Floats]]:
        """Yield each column and its logits. Its cells are read only after that."""
        units = self.to_hidden[0].shape[1]
        hidden, starts = np.zeros((cells.shape[1], units)), np.cumsum([0, *map(len, self.biases)])
        for at, (column, kernel) in enumerate(zip(self.order, self.kernels, strict=True)):
            logits = np.tanh(hidden) @ kernel[-units:] + self.biases[at]
            for start, earlier in zip(starts[:at], self.order[:at], strict=True):
                logits += kernel.take(start + cells[earlier], axis=0)
            yield column, logits
            hidden += self.to_hidden[at].take(cells[column], axis=0)


def _drawn(logits: Floats, random: np.random.Generator) -> Any:
    uniform = spread_evenly(logits.argmax(axis=1), random)
    return draw(softmax(logits, axis=1), np.arange(len(logits)), uniform)
