"""People's rows, block by block."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpops.data.table import Column, Table
from dpops.noise.generator import Generator
from dpops.noise.sampler import People

# The values of the macro `lot`.
_LOTS = 2**16


@dataclass(frozen=True)
class Rows:
    columns: Mapping[str, Column]
    labels: NDArray[np.float32]
    owners: NDArray[np.int64]

    def __getitem__(self, rows: Any) -> "Rows":
        columns = {name: column[rows] for name, column in self.columns.items()}
        return Rows(columns, self.labels[rows], self.owners[rows])

    @property
    def lots(self) -> NDArray[np.int64]:
        """For each row, a number that follows from its person's id alone, on any machine."""
        return self.owners % _LOTS

    def one_for_each_person(self) -> "Rows":
        return self[People.of(self.owners).one_row_each(Generator())]


@dataclass(frozen=True)
class Population:
    train: Rows
    holdout: Rows


def split(table: Table, salt: str, holdout_share: float) -> Population:
    """Put each person, with all their rows, in the block that their id and the salt decide."""
    identity, hashed = "id", "lower(who)"
    if not table.person:
        # Without ids a row stands for itself, and equal rows are told apart by counting them. One
        # more row then leaves all others where they were, in whatever order they come.
        row = ", ".join(["label", *(table.column_of(name) for name in sorted(table.features))])
        content = f"row({row})::VARCHAR"
        identity, hashed = f"{content} || row_number() OVER (PARTITION BY {content})", "who"
    found = table.array(
        f"""SELECT label,
                dense_rank() OVER (ORDER BY who) * {_LOTS} + lot(who) AS owner,
                held_out(?, {hashed}, ?::DOUBLE) AS held
            FROM (SELECT rowid AS at_row, label, {identity} AS who FROM cells) ORDER BY at_row""",
        salt,
        holdout_share,
    )
    columns = {name: table.column(name) for name in table.features}
    rows = Rows(columns, found["label"], found["owner"])
    return Population(train=rows[~found["held"]], holdout=rows[found["held"]])
