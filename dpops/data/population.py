"""Splits people's rows into the train and holdout blocks."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpops.data.columns import Column, Text
from dpops.data.pseudonyms import Pseudonyms
from dpops.data.table import Table
from dpops.noise.generator import Generator
from dpops.noise.sampler import People
from dpops.project.schema import is_number

# How many values the SQL macro `shard` can return.
_SHARDS = 2**16
# Each row's label, its person index, and whether it is held out.
_Placed = tuple[NDArray[np.float32], NDArray[np.int64], NDArray[np.bool_]]


@dataclass(frozen=True)
class Rows:
    """People's rows, stored by column.

    Attributes:
        labels: Class numbers or values. They are NaN if no label was read.
        person_index: For each row, a number that is the same for all of a person's rows.
        partition_index: For each row, the index of its partition in the delivery.
        other_columns: Columns that only another model reads. Held-out rows alone have them.
    """

    columns: Mapping[str, Column]
    labels: NDArray[np.float32]
    person_index: NDArray[np.int64]
    partition_index: NDArray[np.int32]
    other_columns: Mapping[str, Column] = field(default_factory=dict)

    def __getitem__(self, rows: Any) -> "Rows":
        own, other = (
            {n: c[rows] for n, c in of.items()} for of in (self.columns, self.other_columns)
        )
        places = self.person_index[rows], self.partition_index[rows]
        return Rows(own, self.labels[rows], *places, other)

    def __add__(self, other: "Rows") -> "Rows":
        """Concatenate two sets of rows, which must come from the same table."""

        def joined(first: Any, second: Any) -> Any:
            if isinstance(first, Text):
                return Text(first.values, joined(first.codes, second.codes))
            return np.concatenate([first, second])

        return Rows(
            {name: joined(column, other.columns[name]) for name, column in self.columns.items()},
            joined(self.labels, other.labels),
            joined(self.person_index, other.person_index),
            joined(self.partition_index, other.partition_index),
        )

    @property
    def shards(self) -> NDArray[np.int64]:
        """Each row's shard number. It depends only on the person's id, on any machine."""
        return self.person_index % _SHARDS

    def one_for_each_person(self) -> "Rows":
        """Return one random row of each person."""
        return self[People.from_person_index(self.person_index).one_row_each(Generator())]


@dataclass(frozen=True)
class Population:
    """The rows that a charge may read, by block. `newcomers` are the people in no group yet."""

    train: Rows
    holdout: Rows
    newcomers: Pseudonyms | None = None
    # The keyed hash of the whole delivery, if one was asked for.
    contents: str | None = None
    # For a source with no versions, a keyed hash that also covers the rows with no label.
    every_row: str | None = None


def split(table: Table, inputs: Collection[str], salt: str, holdout_share: float) -> Population:
    """Put each person, with all their rows, in the block that their id and the salt decide.

    Only the columns `inputs` are kept: the table may also hold those of a row filter.
    """
    labels, person_index, held = (
        _by_id(table, salt, holdout_share)
        if table.person
        else _by_row(table, inputs, salt, holdout_share)
    )
    train, holdout = {}, {}
    # A column at a time, so that memory never holds an extra copy of all rows.
    for name in inputs:
        column = table.column(name)
        train[name], holdout[name] = column[~held], column[held]
    parts = table.array("SELECT file FROM cells")["file"]
    other = {name: table.other_column(name)[held] for name in table.other_features}
    return Population(
        Rows(train, labels[~held], person_index[~held], parts[~held]),
        Rows(holdout, labels[held], person_index[held], parts[held], other),
    )


def person_numbers(table: Table) -> NDArray[np.int64]:
    """Number the rows so that two get the same number exactly if they are one person's."""
    if table.person:
        return _numbered(table, "id")
    return np.arange(table.ask("SELECT count(*) FROM cells"))


def _by_id(table: Table, salt: str, share: float) -> _Placed:
    query = "SELECT label, shard(id) AS shard, held_out(?, lower(id), ?::DOUBLE) AS held FROM cells"
    found = table.array(query, salt, share)
    return found["label"], person_numbers(table) * _SHARDS + found["shard"], found["held"]


def _by_row(table: Table, inputs: Collection[str], salt: str, share: float) -> _Placed:
    """Assign blocks without ids, by hashing each row's content and its number among equal rows.

    Adding a row then leaves all other rows in their blocks, whatever the row order.
    """
    cells = (
        table.column_of(name) + ("" if is_number(table.features[name]) else "::VARCHAR")
        for name in sorted(inputs)
    )
    content = f"row(label, {', '.join(cells)})::VARCHAR"
    occurrences = _occurrences(_numbered(table, content))
    table.register("occurrences", {"occurrence": occurrences})
    found = table.array(
        f"""SELECT label, shard(who) AS shard, held_out(?, who, ?::DOUBLE) AS held
            FROM (SELECT label, {content} || occurrence AS who
                FROM cells POSITIONAL JOIN occurrences)""",
        salt,
        share,
    )
    return found["label"], np.arange(len(occurrences)) * _SHARDS + found["shard"], found["held"]


def _numbered(table: Table, text: str) -> NDArray[np.int64]:
    """Number the rows so that two get the same number exactly if the SQL `text` is equal.

    Sorting 128 bits of its hash in NumPy takes a fraction of the memory of a sort in SQL.
    """
    halves = table.array(
        f"""SELECT ('0x' || left(hashed, 16))::UBIGINT AS a,
                ('0x' || right(hashed, 16))::UBIGINT AS b
            FROM (SELECT sha256({text}) AS hashed FROM cells)"""
    )
    order = np.lexsort(list(halves.values()))
    differs = np.zeros(len(order), bool)
    for half in halves.values():
        differs[1:] |= np.diff(half[order]) != 0
    numbers = np.empty(len(order), np.int64)
    numbers[order] = np.cumsum(differs)
    return numbers


def _occurrences(numbers: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return 1 for the first occurrence of each number, 2 for the second, and so on."""
    alike, occurrences = People.from_person_index(numbers), np.empty_like(numbers)
    occurrences[alike.rows] = np.arange(1, len(numbers) + 1) - alike.starts.repeat(alike.sizes)
    return occurrences
