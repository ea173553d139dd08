"""The interface of a data source: a place that holds a project's rows.

To add one, write a class with these members and return it from `dpops.sources.project_source`. The
tests in `tests/sources` are its contract.
"""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Protocol

from dpops.sources.remote_file import RemoteFile


@dataclass(frozen=True)
class Partition:
    """One part of the data, such as a file. Its name and version are public.

    Attributes:
        version: Changes when the rows do, as a modification time does. It must never be a size, a
            count or an unkeyed hash, which would be exact figures of the data.
        location: Whatever the source needs to read the partition.
    """

    name: str
    version: int
    location: Any = field(default=None, compare=False)

    @property
    def mark(self) -> str:
        """The hash by which the ledger remembers this version of the partition."""
        return hashlib.sha256(repr((self.name, self.version)).encode()).hexdigest()


@dataclass(frozen=True)
class Frame:
    """Rows that are in memory already, as an Arrow table. Errors call them `name`."""

    name: str
    table: Any


@dataclass(frozen=True)
class TableRows:
    """Some columns of a database's table, in memory.

    Attributes:
        header: The names of all of the table's columns.
        types: DuckDB's name for the type of each column that was read, by its place in `header`.
        text: Those columns as CSV in UTF-8, with no header. Bytes are written like \\x00ff.
    """

    name: str
    header: Sequence[str]
    types: Mapping[int, str]
    text: bytes = field(repr=False)


File = Path | RemoteFile
# What a source gives for one partition.
Fetched = File | Frame | TableRows


class Source(Protocol):
    """Lists and fetches a project's data. No error may quote a value from a row.

    Attributes:
        separable: Whether each partition can be read alone. If not, the partitions only describe
            the data as a whole, and new rows cannot be told from old ones.
        versioned: Whether a listing can tell that the rows are unchanged. If not, every listing
            has new versions, and only the keyed hash of the rows can tell.
    """

    separable: ClassVar[bool]
    versioned: ClassVar[bool]

    def partitions(self) -> Sequence[Partition]:
        """List the data without reading any row. Raises `InputError` if there is none."""

    def read(
        self, partitions: Sequence[Partition], columns: Collection[str] | None
    ) -> Sequence[Fetched]:
        """Fetch those very versions, in order, or raise `InputError`. Nothing goes to disk.

        Only `columns` are needed, in any letter case, or all if that is None.
        """


@dataclass(frozen=True)
class Delivery:
    """A source's partitions as they were listed at one moment."""

    source: Source
    partitions: tuple[Partition, ...]

    @classmethod
    def from_source(cls, source: Source) -> "Delivery":
        return cls(source, tuple(source.partitions()))

    @property
    def marks(self) -> tuple[str, ...]:
        """What the ledger stores, so as to know these partitions again later."""
        return tuple(part.mark for part in self.partitions if self.source.separable)

    def read(self, columns: Collection[str] | None = None) -> Sequence[Fetched]:
        return self.source.read(self.partitions, columns)

    def as_of(self, marks: Iterable[str]) -> "Delivery":
        """The delivery without partitions that came after these, if all of these are unchanged."""
        wanted = set(marks)
        same = self.only(part for part in self.partitions if part.mark in wanted)
        return same if wanted and set(same.marks) == wanted else self

    def only(self, partitions: Iterable[Partition]) -> "Delivery":
        return Delivery(self.source, tuple(partitions))
