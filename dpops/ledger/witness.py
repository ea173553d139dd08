"""The witness: a file outside the database that remembers how far the chain has come.

For each link it has a line of JSON with the link's facts, and then a short line with the link's
number and digest. Whatever follows the last such line was cut off, and is written over. The file
never shrinks, as readers map it without a lock.
"""

import fcntl
import json
import mmap
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from sqlalchemy import select
from sqlalchemy.orm import Session

from dpops.errors import LedgerError, LedgerUnavailable, RolledBack
from dpops.ledger import chain, facts
from dpops.ledger.tables import LinkRow

_MARK = b"\nlink "
_SEEN = re.compile(rb"\nlink (\d+) ([0-9a-f]{64})\n")


@dataclass(frozen=True)
class Seen:
    """A link that the witness was told of, and where in the file its line ends."""

    number: int
    digest: str
    end: int


@dataclass(frozen=True)
class Witness:
    file: Path
    ledger: str
    required: bool

    def start(self) -> None:
        with self._plain_errors():
            self.file.parent.mkdir(parents=True, exist_ok=True)
            self.file.touch()

    def last(self) -> Seen | None:
        with self._contents() as text:
            before = len(text)
            while (start := text.rfind(_MARK, 0, before)) >= 0:
                if found := _SEEN.match(text[start : start + 100]):
                    return Seen(int(found[1]), found[2].decode(), start + found.end())
                before = start
        return None

    def is_ahead(self, session: Session, seen: Seen) -> bool:
        return session.scalar(select(LinkRow.digest).filter_by(id=seen.number)) != seen.digest

    def check(self, session: Session, seen: Seen | None) -> None:
        if seen and self.is_ahead(session, seen):
            raise RolledBack(
                f"the ledger at {self.ledger} is behind its witness, which has seen link "
                f"{seen.number:,}.\n"
                "  It is an older copy, so its figures are too low. If the newer ledger is gone "
                "for good,\n  `dpops recover` records the lost charges."
            )

    def lost(self, session: Session) -> Iterator[dict[str, Any]]:
        """The facts of the links that the witness saw and the ledger lacks, oldest first."""
        held = set(session.scalars(select(LinkRow.digest)))
        with self._contents() as text:
            spans = [(m.start(), m.end(), m[2].decode()) for m in _SEEN.finditer(text)]
            start = 0
            for stop, end, digest in spans:
                if digest not in held:
                    yield json.loads(text[start:stop])
                start = end

    def news(self, session: Session) -> bytes:
        """The lines for the links that the witness has not seen. A new one starts at the head."""
        seen, head = self.last(), chain.head(session)
        assert head
        first = seen.number + 1 if seen and not self.is_ahead(session, seen) else head.id
        links = session.scalars(select(LinkRow).where(LinkRow.id >= first).order_by(LinkRow.id))
        return "".join(
            f"{json.dumps(facts.of_link(session, link))}\nlink {link.id} {link.digest}\n"
            for link in links.all()
        ).encode()

    @contextmanager
    def held(self) -> Iterator[Callable[[bytes], None]]:
        """Keep other writers off the file, and give the function that adds lines to it."""
        if not self.required and not self.file.exists():
            self.start()
        with self._plain_errors():
            if not self.file.exists():
                raise LedgerError(
                    f"The ledger's witness is not at {self.file}.\n"
                    "  Without it, a ledger that lost charges cannot be told from a whole one. Put "
                    "it back, or name\n  its folder with ?witness= in the ledger's address. If it "
                    "is gone for good, run `dpops recover`."
                )
            file = self.file.open("r+b", buffering=0)
        with file:
            with self._plain_errors():
                fcntl.flock(file, fcntl.LOCK_EX)
            yield lambda lines: self._append(file, lines)

    def _append(self, file: BinaryIO, lines: bytes) -> None:
        if lines:
            with self._plain_errors():
                file.seek(seen.end if (seen := self.last()) else 0)
                while lines:
                    lines = lines[file.write(lines) :]
                os.fsync(file.fileno())

    @contextmanager
    def _contents(self) -> Iterator[mmap.mmap | bytes]:
        with self._plain_errors():
            if not self.file.exists() or not self.file.stat().st_size:
                yield b""
                return
            with (
                self.file.open("rb") as file,
                mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text,
            ):
                yield text

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise LedgerUnavailable(
                f"The ledger's witness at {self.file} cannot be used: {error.strerror}."
            ) from None
