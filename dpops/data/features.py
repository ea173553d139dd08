"""A model's features, and the rows that `[data] where` keeps, from raw columns in memory."""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from dpops.data.columns import Column, Text
from dpops.data.evaluation import Evaluator
from dpops.data.operations import NumpyOperations
from dpops.project.schema import Columns


class Features(Mapping[str, Column]):
    """The features of some rows, each computed when it is asked for. A missing number is NaN."""

    def __init__(self, reading: Columns, raw: Mapping[str, Column]) -> None:
        self._reading = reading
        rows = len(next(iter(raw.values()), ()))
        self._evaluator = Evaluator(NumpyOperations(rows), reading, raw)

    def __getitem__(self, name: str) -> Column:
        # A warning would tell that some row overflowed or divided by zero.
        with np.errstate(all="ignore"):
            found = self._evaluator.feature(name)
            return found if isinstance(found, Text) else np.asarray(found, np.float32)

    def __iter__(self) -> Iterator[str]:
        return iter(self._reading.features)

    def __len__(self) -> int:
        return len(self._reading.features)

    def satisfy(self, where: str) -> NDArray[np.bool_]:
        """Whether the condition is true of each row."""
        with np.errstate(all="ignore"):
            return np.asarray(self._evaluator.holds(self._reading.compiled(where, "truth")))

    def seconds(self, column: str) -> NDArray[np.float64]:
        """The instants in a date column, counted from the start of 1970."""
        with np.errstate(all="ignore"):
            return np.asarray(self._evaluator.column(column, "date"), np.float64)

    def unreadable_dates(self, column: str) -> NDArray[np.bool_]:
        """Whether each cell of a date column is neither missing nor a date in its format."""
        text = self._evaluator.column(column, "text")
        return np.asarray(np.isnan(self.seconds(column)) & (text.values != "")[text.codes])
