"""A witness as numbered segments, for stores that have no lock and cannot append.

A segment is written once, and only if its number is free. So of two writers that follow on from the
same segment, one is refused. If both write for the same ledger, the other has added the same links.
If it has not, there are two copies of the ledger, and the one that was refused is now behind.
"""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from typing import Protocol

from dpops.errors import LedgerUnavailable, RolledBack, StoreUnavailable
from dpops.ledger.integrity.witness_lines import GAP, WitnessHead, every_seen, last_seen

# The segments up to this one are those of a witness that was retired.
_RETIRED = b"moved\n"
_STARTED = b"\n"


class Segments(Protocol):
    """One ledger's segments, numbered from 1. Every failure is a `StoreUnavailable`."""

    @property
    def place(self) -> str: ...

    def prepare(self) -> None:
        """Make the store ready for a new witness."""

    def newest(self) -> tuple[int, bytes]:
        """The highest number, or 0, and at least the last `TAIL` bytes of that segment."""

    def read(self, number: int) -> bytes: ...

    def read_all(self) -> Mapping[int, bytes]: ...

    def create(self, number: int, content: bytes) -> bool:
        """Write the segment durably, or return False if it exists."""

    def try_writing(self) -> None:
        """Fail if `create` would."""


class SegmentLog:
    """A `Log` and its `Writer`. It shows the witness as at first use, with its own later lines."""

    def __init__(self, segments: Segments) -> None:
        self._segments, self.place = segments, segments.place

    @cached_property
    def _newest(self) -> tuple[int, bytes]:
        with as_ledger_errors():
            return self._segments.newest()

    def start(self) -> None:
        with as_ledger_errors():
            self._segments.prepare()
        if self.is_retired():
            self._mark(_STARTED)

    def retire(self) -> None:
        self._mark(_RETIRED)

    def is_retired(self) -> bool:
        return self._newest[1] == _RETIRED

    def last(self) -> WitnessHead | None:
        number, tail = self._newest
        return last_seen(tail) or (last_seen(self._text()) if number else None)

    def contents(self) -> AbstractContextManager[bytes]:
        return nullcontext(self._text())

    def writer(self) -> AbstractContextManager["SegmentLog"]:
        return nullcontext(self)

    def reserve(self, size: int) -> None:
        with as_ledger_errors():
            self._segments.try_writing()

    def append(self, lines: bytes) -> None:
        with as_ledger_errors():
            while lines:
                if self._segments.create(number := self._newest[0] + 1, lines):
                    self._newest = number, lines
                    return
                taken = self._segments.read(number)
                if taken == _RETIRED:
                    raise LedgerUnavailable(
                        f"`dpops copy` has just retired the witness at {self.place}."
                    )
                ours, theirs = every_seen(lines), every_seen(taken)
                pairs = zip(ours, theirs, strict=False)
                if not theirs or any(one.digest != other.digest for one, other in pairs):
                    raise RolledBack(
                        f"another copy of this ledger has just written to the witness at "
                        f"{self.place}.\n  Stop using one of the two, and run `dpops recover` on "
                        "the other."
                    )
                if len(theirs) > len(ours):
                    return
                self._newest, lines = (number, taken), lines[ours[len(theirs) - 1].end :]

    def _mark(self, marker: bytes) -> None:
        with as_ledger_errors():
            while not self._segments.create(number := self._newest[0] + 1, marker):
                self._newest = number, b""
        self._newest = number, marker

    def _text(self) -> bytes:
        with as_ledger_errors():
            found = self._segments.read_all()
        parts: list[bytes] = []
        before = 0
        for number in sorted(number for number in found if number <= self._newest[0]):
            parts += [GAP] * (number > before + 1) + [found[number]]
            parts, before = [] if found[number] == _RETIRED else parts, number
        return b"".join(parts)


@contextmanager
def as_ledger_errors() -> Iterator[None]:
    try:
        yield
    except StoreUnavailable as error:
        raise LedgerUnavailable(str(error)) from None
