"""The two kinds of column in memory: numbers, and text."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Text:
    """A dictionary-encoded text column: its distinct values, and each row's index into them."""

    values: NDArray[np.object_]
    codes: NDArray[np.integer[Any]]

    def __getitem__(self, rows: Any) -> "Text":
        return Text(self.values, self.codes[rows])

    def __len__(self) -> int:
        return len(self.codes)


Column = NDArray[np.float32] | Text
