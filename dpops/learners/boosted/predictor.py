"""Scores raw columns with a boosted model, in NumPy. Each row's answer is from that row alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from dpops.data.columns import Column
from dpops.learners.base import StoredModel
from dpops.learners.boosted.cells import CellEncoder
from dpops.learners.boosted.ensemble import Ensemble
from dpops.learners.boosted.knowledge import MODEL


@dataclass(frozen=True)
class BoostedPredictor:
    """A `Predictor` whose answers have the names and types of a SavedModel's."""

    encoder: CellEncoder
    model: Ensemble
    calibration: tuple[float, float] | None = None

    @classmethod
    def from_stored(cls, stored: StoredModel) -> "BoostedPredictor":
        model, card = Ensemble.from_json(stored.artifact.files()[MODEL]), stored.card
        return cls(CellEncoder(card.table_schema), model, card.calibration)

    @property
    def finite(self) -> bool:
        return self.model.finite

    def predict(self, columns: Mapping[str, Column], rows: int) -> dict[str, NDArray[Any]]:
        slope, intercept = self.calibration or (1, 0)
        margins = slope * self.model.margins(self.encoder.cells(columns)) + intercept
        if classes := (label := self.encoder.schema.predicted).classes:
            probabilities = softmax(margins, axis=1).astype(np.float32)
            names = np.array([name.encode() for name in classes], object)
            return {
                "prediction": names[margins.argmax(axis=1)],
                "score": probabilities.max(axis=1),
                "probabilities": probabilities,
            }
        score = np.clip(margins[:, 0], *label.range) if label.range else expit(margins[:, 0])
        return {"score": score.astype(np.float32)}
