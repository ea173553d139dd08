"""Sorts one random row of each person into the few bins that a probe counts.

The bins come from the project file and from earlier noised figures, so no row can move an edge.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from dpops.data.encoding import Encoder
from dpops.data.population import person_numbers
from dpops.data.table import Column, Table, Text
from dpops.ledger.stored_results import Counts
from dpops.measure.drift_reference import DriftReference
from dpops.noise.charged import ChargedNoise
from dpops.noise.generator import Generator
from dpops.noise.histogram import Histogram
from dpops.noise.sampler import People
from dpops.project.schema import DeclaredFeature, Label, Schema, is_number, listed_values

# Classes beyond this many share bins, since each bin adds noise to the number of people.
_MAX_CLASSES = 8
# Parts of a range. The first two are edges of the drift bins, with which they are compared.
LOWEST, LOW, TINY = 0.01, 0.1, 0.001


class Cell(IntEnum):
    """What a feature's cell holds."""

    USUAL = 0
    BLANK = 1
    ABOVE = 2
    BELOW = 3
    TINY = 4
    # These are told apart only where the serving model's data can be compared with.
    LOWEST = 5
    LOW = 6
    UNLISTED = 7


@dataclass(frozen=True)
class ProbeCounts:
    """A probe's noised histograms.

    Attributes:
        people: People by their label. The last bin is for those with no feature at all.
        columns: People by the `Cell` that they have in each feature.
        before: The serving model's histogram of each feature that it read in the same way.
    """

    people: Histogram
    columns: Mapping[str, Histogram]
    before: Mapping[str, Counts]


@dataclass(frozen=True)
class ProbeBins:
    """Each person's bins. They are exact, so only the result of `counted` may be stored or shown.

    Attributes:
        rows: The row of the table that stands for each person.
    """

    rows: NDArray[np.int64]
    people: NDArray[np.int64]
    size: int
    columns: Mapping[str, NDArray[np.int8]]
    before: Mapping[str, Counts]

    @classmethod
    def from_table(
        cls, table: Table, schema: Schema, reference: DriftReference | None
    ) -> "ProbeBins":
        rows = People.from_person_index(person_numbers(table)).one_row_each(Generator())
        before, encoder = _comparable(schema, reference), Encoder(schema)
        columns = {
            name: _cells(encoder, name, table.column(name)[rows], compared=name in before)
            for name in schema.features
        }
        labels = table.array("SELECT label FROM cells")["label"][rows]
        people, size = _label_bins(schema.label, labels)
        people[np.logical_and.reduce([cells == Cell.BLANK for cells in columns.values()])] = size
        return cls(rows, people, size + 1, columns, before)

    def counted(self, noise: ChargedNoise, readable: NDArray[np.bool_] | None) -> ProbeCounts:
        """Count the people who are `readable`, or everyone, with both of a probe's mechanisms."""
        kept, quota = (
            slice(None) if readable is None else readable,
            noise.histograms("probe_columns"),
        )
        columns = {
            name: quota.histogram(cells[kept].astype(np.int64), len(Cell))
            for name, cells in self.columns.items()
        }
        people = noise.histograms("probe_people").histogram(self.people[kept], self.size)
        return ProbeCounts(people, columns, self.before)


def label_bin_count(label: Label) -> int:
    """A regression has a bin for labels in its range and one for the rest."""
    return min(len(label.names) or 2, _MAX_CLASSES)


def _label_bins(label: Label, labels: NDArray[np.float32]) -> tuple[NDArray[np.int64], int]:
    bins = (labels < label.range[0]) | (labels > label.range[1]) if label.range else labels
    return bins.astype(np.int64) % (size := label_bin_count(label)), size


def _comparable(schema: Schema, reference: DriftReference | None) -> dict[str, Counts]:
    def reading(of: Schema, name: str) -> object:
        return is_number(of.features[name]), of.range_of(name), listed_values(of.features[name])

    if reference is None or reference.people is None:
        return {}
    counted = (c for c in reference.profile.counts if c.kind == "feature")
    return {
        c.name: c
        for c in counted
        if c.name in schema.features
        and reading(schema, c.name) == reading(reference.schema, c.name)
    }


def _cells(encoder: Encoder, name: str, column: Column, *, compared: bool) -> NDArray[np.int8]:
    tests: dict[Cell, NDArray[np.bool_]]
    if isinstance(column, Text):
        slots, listed = (
            encoder.slots(name, column.values)[column.codes],
            encoder.declared_values(name),
        )
        tests = {Cell.BLANK: slots == len(encoder.slot_names(name)) - 1}
        tests |= {Cell.UNLISTED: slots == len(listed)} if listed and compared else {}
    else:
        tests = {Cell.BLANK: np.isnan(column) | np.isin(column, encoder.missing_numbers)}
        if bounds := encoder.schema.range_of(name):
            low, high = np.array(bounds, np.float32)
            tests[Cell.ABOVE] = column > high
            if compared:
                for cell, part in ((Cell.LOWEST, LOWEST), (Cell.LOW, LOW)):
                    tests[cell] = column <= bounds[0] + np.float64(part) * (bounds[1] - bounds[0])
            else:
                tests[Cell.BELOW] = column < low
            # A range that dpops found may be stretched by a long tail, and nobody could correct it.
            if not compared and isinstance(encoder.schema.features[name], DeclaredFeature):
                tests[Cell.TINY] = (column != 0) & (abs(column) <= TINY * max(-low, high))
    return np.select(list(tests.values()), list(tests), Cell.USUAL).astype(np.int8)
