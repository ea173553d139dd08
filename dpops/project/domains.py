"""The domain of a synthetic table's column: all that the column can hold.

A *level* is one value of a category, or one interval of a number. The last level of every column is
for a missing value, and the one before it, in a category, for any other value. A *cell* is a group
of levels. Relations between columns are learnt between cells, because each one adds noise.
"""

from pydantic import BaseModel

OTHER = "(other)"
MAX_COLUMNS = 100
# A date is held as a number of days from this one.
FIRST_DAY = "2000-01-01"


class Domain(BaseModel, frozen=True):
    """A column's levels and cells. They come from the project file and from noised counts.

    Attributes:
        values: A category's values, as they are written. None for a number.
        edges: A number's edges, in units of its last decimal. A level holds its upper edge.
        expected: Whether each level is known to be in use. Any other is written only if its count
            stands out from the noise.
        cells: The cell of each level. It is empty until the levels have been counted.
        people: The noised number of people when the cells were made.
        other_share: The noised share of people who then had any other value, or a number beyond
            the edges.
        left_share: The noised share of people who have since moved to levels that were not in use.
        outdated: Whether the data has outgrown it, so that the next cycle makes a new one.
    """

    values: tuple[str, ...] | None = None
    edges: tuple[float, ...] = ()
    decimals: int = 0
    expected: tuple[bool, ...]
    cells: tuple[int, ...] = ()
    people: float = 0
    other_share: float = 0
    left_share: float = 0
    outdated: bool = False

    @classmethod
    def of_values(cls, values: tuple[str, ...]) -> "Domain":
        return cls(values=values, expected=(True,) * len(values) + (False, False))

    @property
    def level_count(self) -> int:
        return len(self.expected)

    @property
    def open_levels(self) -> list[int]:
        """The levels that hold whatever the domain lacks."""
        return [-2] if self.values is not None else [0, -2]

    @property
    def cell_count(self) -> int:
        return max(self.cells) + 1

    @property
    def range(self) -> tuple[float, float] | None:
        """The ends of the levels of a number that are in use."""
        used = [at for at in range(1, len(self.edges)) if self.expected[at]]
        unit = 10.0**-self.decimals
        return (self.edges[used[0] - 1] * unit, self.edges[used[-1]] * unit) if used else None

    def has_the_cells_of(self, other: "Domain | None") -> bool:
        """Whether counts by level or by cell mean the same in both."""
        return other is not None and all(
            getattr(self, part) == getattr(other, part)
            for part in ("values", "edges", "decimals", "cells")
        )


def days_expression(column: str) -> str:
    """The expression by which a synthetic table reads a column of dates."""
    return f"""date_diff('day', '{FIRST_DAY}', "{column.replace('"', '""')}")"""
