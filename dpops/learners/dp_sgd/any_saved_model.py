"""Scores a file with a SavedModel that has no project file, for an audit that adds no noise."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from dpops.audit.scores import ScoredPeople
from dpops.data import files, values
from dpops.data.checks import labels_of_each_class
from dpops.data.columns import Column
from dpops.data.table import Table
from dpops.errors import InputError
from dpops.learners.dp_sgd.export import by_rows, call_signature
from dpops.learners.dp_sgd.row_by_row import FAILURES
from dpops.learners.saved_model.backend import tf
from dpops.measure.predictions import Predictions
from dpops.project.file_tables import Dialect
from dpops.project.schema import Feature, Label
from dpops.project.section import casefolded
from dpops.targets.artifact import NOTES


@dataclass(frozen=True)
class ColumnChoice:
    """The label and feature columns to use for a model that dpops did not export."""

    label: str | None = None
    positive: str | None = None
    features: tuple[str, ...] = ()


class AnyModel:
    """A loaded SavedModel with one input per column, or a single matrix of numbers as input."""

    def __init__(self, folder: Path, columns: ColumnChoice, dialect: Dialect) -> None:
        try:
            self._module = tf.saved_model.load(str(folder))
            self._serve = self._module.signatures["serving_default"]
        except (OSError, KeyError, ValueError, tf.errors.OpError):
            raise InputError(
                f"{folder} is not a SavedModel with a serving_default signature."
            ) from None
        self._specs = self._serve.structured_input_signature[1]
        self._columns, self._dialect = columns, dialect
        notes = json.loads((folder / NOTES).read_bytes()) if (folder / NOTES).is_file() else {}
        self._by_rows = by_rows(self._serve, notes)
        self.label = self._described_label()

    def _described_label(self) -> Label:
        outputs = list(self._serve.structured_outputs.values())
        if not self._columns.label or len(outputs) != 1 or outputs[0].shape.rank not in (1, 2):
            raise InputError("Another tool's model needs --label, and must have one output.")
        width = outputs[0].shape[1] if outputs[0].shape.rank == 2 else 1
        if width <= 2:
            return Label(column=self._columns.label, positive=(self._columns.positive or "1",))
        return Label(column=self._columns.label, classes=tuple(map(str, range(width))))

    def group(self, file: Path) -> ScoredPeople:
        """Score the rows of a file as one group of a membership attack."""
        inputs, labels = self._read(file)
        if np.isnan(self._outputs(inputs, len(labels))).any():
            raise InputError(f"The model outputs NaN for rows of {file}. Fill in missing values.")

        def predict(given: Mapping[str, Column]) -> Predictions:
            return Predictions.from_outputs(
                self.label.task, self._outputs(given, len(labels)), labels, self.label.range
            )

        return ScoredPeople.from_model(predict, inputs, 0.0)

    def _read(self, file: Path) -> tuple[dict[str, Column], NDArray[np.float32]]:
        (first, spec), *others = self._specs.items()
        matrix = not others and spec.shape.rank == 2 and spec.dtype != tf.string
        features: dict[str, Feature] = {
            name: "category" if of.dtype == tf.string else "number"
            for name, of in self._specs.items()
        }
        if matrix:
            features = dict.fromkeys(self._matrix_columns(file, spec.shape[1]), "number")
        table = Table([file], self._dialect, features, self.label)
        labels = labels_of_each_class(table, self.label, file)
        if matrix:
            columns = [np.asarray(table.column(column)) for column in features]
            return {first: np.stack(columns, axis=1)}, labels
        return table.columns(), labels

    def _matrix_columns(self, file: Path, width: int) -> tuple[str, ...]:
        header = files.locate(values.connect(), file, [self.label.column], self._dialect).header
        rest = tuple(
            c for c in header if c.strip() and casefolded(c) != casefolded(self.label.column)
        )
        chosen = self._columns.features or rest
        if len(chosen) != width:
            raise InputError(
                f"The model takes {width} numbers. Name each, in order, with --feature."
            )
        return chosen

    def _outputs(self, given: Mapping[str, Column], rows: int) -> NDArray[Any]:
        try:
            answers = call_signature(self._by_rows, given, rows)
        except FAILURES:
            raise InputError("The model does not take these columns as its inputs.") from None
        key = next((k for k in ("probabilities", "score") if k in answers), next(iter(answers)))
        outputs = answers[key].reshape(rows, -1)
        if self.label.task == "regression":
            return outputs
        if np.nanmin(outputs, initial=0) < 0 or np.nanmax(outputs, initial=0) > 1:
            outputs = expit(outputs) if outputs.shape[1] == 1 else softmax(outputs, axis=1)
        return outputs[:, -1:] if self.label.task == "binary" else outputs
