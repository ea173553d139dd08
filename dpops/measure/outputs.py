"""Reads the outputs of a caller's own model as predictions, with one label a row or several."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from dpops.errors import InputError
from dpops.measure.predictions import Predictions
from dpops.project.schema import Task

Array = NDArray[np.float32]
UNMEASURABLE = (
    "y must have an entry for each of the model's outputs or, under one of Keras's categorical "
    "losses, a class number for each vector of outputs."
)


@dataclass(frozen=True)
class OutputFormat:
    """How to interpret a model's outputs, as implied by its loss.

    `ignored` is the class number that marks an absent label, like Keras's `ignore_class`.
    """

    task: Task
    from_logits: bool
    ignored: int | None = None
    label_range: tuple[float, float] | None = None

    def matches(self, outputs: Array, labels: Array) -> bool:
        """Whether the shapes give exactly one prediction for each label."""
        answers = math.prod(outputs.shape[1:]) // self._width(outputs)
        return labels.shape == outputs.shape or math.prod(labels.shape[1:]) == answers

    def labelled(self, labels: Array) -> NDArray[np.bool_]:
        """Return a mask of the rows that have at least one label that is not ignored."""
        counted: NDArray[np.bool_] = labels != self.ignored
        return np.asarray(counted.any(axis=tuple(range(1, labels.ndim))))

    def predictions(self, outputs: Array, labels: Array) -> Predictions:
        """Convert raw outputs and labels to one prediction a row. Every row must be `labelled`."""
        if not self.matches(outputs, labels):
            raise InputError(UNMEASURABLE)
        task, width = self.task, self._width(outputs)
        if width > 1 and labels.shape == outputs.shape:
            labels = labels.argmax(axis=-1).astype(np.float32)
        shape = len(labels), math.prod(labels.shape[1:])
        # Soft binary labels are rounded to 0 or 1; any other value would be misread.
        labels = (labels.round() if task == "binary" else labels).reshape(shape)
        counted, classes = labels != self.ignored, max(2, width)
        if task != "regression" and not np.isin(labels[counted], np.arange(classes)).all():
            raise InputError(f"y must hold class numbers from 0 to {classes - 1}.")
        answers = outputs.reshape(labels.size, width)
        if self.from_logits:
            answers = softmax(answers, axis=1) if task == "classes" else expit(answers)
        if width == 2:
            task, answers = "binary", answers[:, 1:]
        each = Predictions.from_outputs(task, answers, labels.reshape(-1), self.label_range)
        if shape[1] == 1:
            return each
        return each.by_row(counted, multi_label=self.task == "binary" and outputs.ndim == 2)

    def _width(self, outputs: Array) -> int:
        """Return the number of outputs that make up the prediction for one label."""
        return outputs.shape[-1] if self.task == "classes" and outputs.ndim > 1 else 1
