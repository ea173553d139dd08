"""A table of any width and height, whose columns are related as real ones are."""

from dataclasses import dataclass

import numpy as np

from benchmarks.tables import PublicTable, Row

_FACTORS = 3


@dataclass(frozen=True)
class GeneratedTable(PublicTable):
    """Each number follows its neighbour and one of three hidden factors, which set the label."""

    people: int = 0

    @classmethod
    def of(cls, width: int, people: int) -> "GeneratedTable":
        numbers = " ".join(f"x{at}" for at in range(width - 1))
        return cls("Generated", "", "y", "1", numbers, "", people=people)

    def rows(self) -> list[Row]:
        # A fifth of the rows is set aside, to test models on.
        random, count = np.random.default_rng(0), self.people * 5 // 4
        factors, own = random.normal(size=(_FACTORS, count)), random.normal(size=count)
        columns = {"y": (factors.sum(axis=0) + random.logistic(size=count) > 1).astype(int)}
        for at, name in enumerate(self.features):
            own = 0.5 * own + 0.75**0.5 * random.normal(size=count)
            columns[name] = np.rint(50 + 10 * (own + factors[at % _FACTORS])).astype(int)
        cells = np.array(list(columns.values())).T.astype(str).tolist()
        return [dict(zip(columns, row, strict=True)) for row in cells]
