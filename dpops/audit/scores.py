"""What each attack looks at. A higher score says "member", and each is a function of one row."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpops.data.table import Column, Text
from dpops.measure.predictions import Predictions, log_odds
from dpops.noise.histogram import Floats

_PARTS = 3


@dataclass(frozen=True)
class ScoredPeople:
    """A model's answers for some people, and each row's fit to the reference."""

    predictions: Predictions
    reference_score: Floats

    @classmethod
    def from_model(
        cls,
        predict: Callable[[Mapping[str, Column]], Predictions],
        inputs: Mapping[str, Column],
        blank: float = np.nan,
    ) -> "ScoredPeople":
        """The reference is the model itself, shown the row with a third of it hidden, for each
        third in turn. What makes a row easy for any model survives that, and what was learnt by
        heart does not. It is a function of the model and the one row, so it costs no budget."""
        fits = [predict(_hiding(inputs, part, blank)).member_score for part in range(_PARTS)]
        return cls(predict(inputs), np.mean(fits, axis=0))

    def score(self, attack: str) -> Floats:
        predictions = self.predictions
        if attack == "loss":
            return predictions.member_score
        if attack == "calibrated":
            return predictions.member_score - self.reference_score
        if attack == "confidence":
            return log_odds(predictions.outputs.max(axis=1))
        probabilities = np.clip(predictions.outputs, 1e-12, 1)
        entropy = -(probabilities * np.log(probabilities)).sum(axis=1)
        return -log_odds(entropy / np.log(probabilities.shape[1]))


def _hiding(inputs: Mapping[str, Column], part: int, blank: float) -> dict[str, Column]:
    return {
        name: _hidden(inputs[name], (part - i) % _PARTS, blank) for i, name in enumerate(inputs)
    }


def _hidden(column: Column, part: int, blank: float) -> Column:
    """A table's column is hidden by being blank, and a part of a larger input by being zero
    or, if it is text, empty."""
    if isinstance(column, Text):
        return column if part else Text(np.array([""], object), np.zeros_like(column.codes))
    if column.ndim == 1:
        return column if part else np.full_like(column, blank)
    places: NDArray[Any] = np.arange(np.prod(column.shape[1:])).reshape(column.shape[1:])
    nothing = np.array(b"" if column.dtype == object else 0, column.dtype)
    return np.where(places % _PARTS == part, nothing, column)
