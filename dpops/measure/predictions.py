"""A model's answers for some people, one row each, beside the truth."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dpops.noise.histogram import Floats
from dpops.project.columns import Task

_TINY = 1e-12


def log_odds(probability: Floats) -> Floats:
    bounded = np.clip(probability, _TINY, 1 - _TINY)
    odds: Floats = np.log(bounded) - np.log1p(-bounded)
    return odds


@dataclass(frozen=True)
class Predictions:
    """Exact figures of real people: only noised histograms of them may leave memory.

    `outputs` has a column of probabilities for each class (two for a binary label), or one
    column of predicted values within `label_range`.
    """

    task: Task
    outputs: Floats
    labels: Floats
    label_range: tuple[float, float]

    @classmethod
    def of(
        cls,
        task: Task,
        outputs: NDArray[np.float32],
        labels: NDArray[np.float32],
        label_range: tuple[float, float] | None = None,
    ) -> "Predictions":
        """From a model's outputs, which for a binary label are the positive class's alone."""
        exact = outputs.astype(np.float64)
        if task == "binary":
            exact = np.hstack([1 - exact, exact])
        return cls(task, exact, labels.astype(np.float64), label_range or (0.0, 1.0))

    @property
    def classes(self) -> NDArray[np.int64]:
        return np.clip(np.nan_to_num(self.labels), 0, self.outputs.shape[1] - 1).astype(np.int64)

    @property
    def errors(self) -> Floats:
        """Absolute errors as parts of the label's range; the worst for a NaN."""
        low, high = self.label_range
        gaps = np.abs(np.clip(self.outputs[:, 0], low, high) - np.clip(self.labels, low, high))
        errors: Floats = np.nan_to_num(gaps / (high - low), nan=1.0)
        return errors

    @property
    def fit(self) -> Floats:
        """Rises as the row's loss falls, on a scale like log-odds."""
        if self.task == "regression":
            return log_odds(1 - self.errors)
        return log_odds(self.outputs[np.arange(len(self.labels)), self.classes])
