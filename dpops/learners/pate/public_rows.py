"""The public rows that teachers label, and the matrix of numbers that teachers are given."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dpops.data.columns import Column
from dpops.data.encoding import Encoder
from dpops.data.reader import read_for_scoring
from dpops.errors import InputError
from dpops.learners.pate.learner import find_public
from dpops.project.file_tables import Data
from dpops.project.project import Project
from dpops.project.schema import Schema
from dpops.sources.files import public_file
from dpops.targets.artifact import folder_digest

_MOST_VALUES, _FURTHEST = 64, 5.0
_BUCKETS = 2**14


@dataclass(frozen=True)
class PublicRows:
    """The raw columns of `[model] public`.

    Attributes:
        generator: The digest of the synthetic table that they are from, if they are.
        has_ids: Whether the file has the column of the project's people.
    """

    columns: Mapping[str, Column]
    count: int
    generator: str | None
    has_ids: bool

    @classmethod
    def from_project(cls, project: Project, schema: Schema) -> "PublicRows":
        (file, export), data = find_public(project), project.settings.data
        if export:
            data = Data(path=file.name, one_row_per_person=True, multiline=True, dates=data.dates)
        columns, ids, has_ids = read_for_scoring(public_file(project, file), data, schema)
        if len(ids) < (queries := project.settings.model.queries):
            raise InputError(
                f"{file} has {len(ids):,} rows, and a cycle pays for {queries:,} labels.\n"
                "  Lower [model] queries, or give more rows. Nothing was spent."
            )
        return cls(columns, len(ids), folder_digest(export) if export else None, has_ids)

    def take(self, rows: NDArray[np.int64]) -> dict[str, Column]:
        return {name: column[rows] for name, column in self.columns.items()}


class TeacherInputs:
    """Turns rows into a matrix with no missing value, by figures of the public rows alone.

    A number is standardised, and gets a second column that says whether it is missing. A category
    gets a column for each of its commonest public values.
    """

    def __init__(self, schema: Schema, public: PublicRows) -> None:
        self._encoder = Encoder(schema, _BUCKETS)
        numbers, slots = self._encoder.encode(public.columns, public.count)
        known = np.ma.masked_invalid(numbers.astype(np.float64))  # type: ignore[no-untyped-call]
        self._centres, spreads = known.mean(axis=0).filled(0), known.std(axis=0).filled(0)
        self._spreads = np.where(spreads > 0, spreads, 1)
        counted = (np.unique(column, return_counts=True) for column in slots.T)
        self._values = [found[np.argsort(-n, kind="stable")[:_MOST_VALUES]] for found, n in counted]

    def encode(
        self, columns: Mapping[str, Column], rows: int
    ) -> tuple[NDArray[np.float32], NDArray[np.int16]]:
        """The compact form of some rows, from which `matrix` makes any part's inputs."""
        return self._encoder.encode(columns, rows)

    def matrix(self, numbers: NDArray[np.float32], slots: NDArray[np.int16]) -> NDArray[np.float64]:
        scaled = np.clip((numbers - self._centres) / self._spreads, -_FURTHEST, _FURTHEST)
        flags = (own[:, None] == values for own, values in zip(slots.T, self._values, strict=True))
        return np.hstack([np.nan_to_num(scaled), np.isnan(numbers), *flags], dtype=np.float64)
