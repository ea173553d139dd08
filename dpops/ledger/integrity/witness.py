"""The witness: a file outside the database that remembers how far the chain has come.

For each link it has a line of JSON with the link's facts, and then a short line with the link's
number and digest. Whatever follows the last such line was cut off or only reserves room, and is
written over. The file never shrinks, as readers map it without a lock.
"""

import fcntl
import json
import mmap
import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from sqlalchemy import select
from sqlalchemy.orm import Session

from dpops.errors import LedgerError, LedgerUnavailable, RolledBack
from dpops.ledger.integrity import chain, witness_records
from dpops.ledger.tables import LinkRow

# Among a link's facts, the key under which the ledger says where it is.
LOCATION = "location"
_LINKS_AT_ONCE = 1_000
_MARK = b"\nlink "
_SEEN = re.compile(rb"\nlink (\d+) ([0-9a-f]{64})\n")


@dataclass(frozen=True)
class WitnessHead:
    """A link that the witness was told of, and where in the file its line ends."""

    number: int
    digest: str
    end: int


@dataclass(frozen=True)
class Witness:
    """`ledger` is for messages. `location` leaves out what differs between users of one ledger."""

    file: Path
    ledger: str
    location: str
    required: bool

    def start(self) -> None:
        with self._plain_errors():
            # A machine's own folder is private. One that an address names may have to be shared.
            self.file.parent.mkdir(0o777 if self.required else 0o700, parents=True, exist_ok=True)
            self.file.touch()

    def retire(self) -> None:
        """After a move, so that a backup of the original, which is not closed, cannot spend."""
        with self._plain_errors():
            if self.file.exists():
                self.file.rename(self.file.with_suffix(".moved"))

    def last(self) -> WitnessHead | None:
        with self._contents() as text:
            before = len(text)
            while (start := text.rfind(_MARK, 0, before)) >= 0:
                if found := _SEEN.match(text[start : start + 100]):
                    return WitnessHead(int(found[1]), found[2].decode(), start + found.end())
                before = start
        return None

    def is_ahead(self, session: Session, seen: WitnessHead) -> bool:
        return session.scalar(select(LinkRow.digest).filter_by(id=seen.number)) != seen.digest

    def check(self, session: Session, seen: WitnessHead | None) -> None:
        if seen and self.is_ahead(session, seen):
            raise RolledBack(
                f"the ledger at {self.ledger} is behind its witness, which has seen link "
                f"{seen.number:,}.\n"
                "  It is an older copy, so its figures are too low. If the newer ledger is gone "
                "for good,\n  `dpops recover` records the lost charges."
            )

    def saw_the_first_link(self) -> bool:
        with self._contents() as text:
            return bool((first := _SEEN.search(text)) and int(first[1]) == 1)

    def lost(self, session: Session) -> Iterator[dict[str, Any] | None]:
        """The facts of the links that the witness saw and the ledger lacks."""
        return self.facts(besides=set(session.scalars(select(LinkRow.digest))))

    def facts(self, besides: Collection[str] = ()) -> Iterator[dict[str, Any] | None]:
        """The facts of each link that the witness saw, oldest first, but for those digests.

        None stands for links that it cannot tell of: damaged ones, or those before its first.
        """
        with self._contents() as text:
            start = 0
            for seen, stop in _every_seen(text):
                if seen.digest not in besides:
                    if start == 0 and seen.number > 1:
                        yield None
                    try:
                        yield json.loads(text[start:stop])
                    except ValueError:
                        yield None
                start = seen.end

    def unwitnessed_links(self, session: Session) -> bytes:
        """The lines for the links that the witness has not seen."""
        lines, last_seen = [], self._last_in_common(session)
        query = select(LinkRow).order_by(LinkRow.id).limit(_LINKS_AT_ONCE)
        while links := session.scalars(query.where(LinkRow.id > last_seen)).all():
            for link, its_facts in zip(
                links, witness_records.of_links(session, links), strict=True
            ):
                line = json.dumps({**its_facts, LOCATION: [{"ledger": self.location}]})
                lines.append(f"{line}\nlink {link.id} {link.digest}\n".encode())
            if len(links) < _LINKS_AT_ONCE:
                break
            last_seen = links[-1].id
        return b"".join(lines)

    def _last_in_common(self, session: Session) -> int:
        seen = self.last()
        if seen and not self.is_ahead(session, seen):
            return seen.number
        if seen:
            held = set(session.scalars(select(LinkRow.digest)))
            with self._contents() as text:
                return max((s.number for s, _ in _every_seen(text) if s.digest in held), default=0)
        # A new witness hears the whole history, so that it can rebuild the ledger. A machine's own
        # starts at the head, since a container may start one at every write.
        return head.id - 1 if not self.required and (head := chain.head(session)) else 0

    @contextmanager
    def held(self, *, starting: bool = False) -> Iterator[BinaryIO]:
        """Keep other writers off the file, and give it open for `reserve` and `append`."""
        with self._plain_errors():
            if self.last() is None:
                if self.file.with_suffix(".moved").exists() and not self.file.exists():
                    raise LedgerError(
                        f"The ledger at {self.ledger} is a backup of one that `dpops copy` moved "
                        "to another database.\n  Use that one, or name its witness's folder with "
                        "?witness= and run `dpops recover`."
                    )
                if self.required and not starting:
                    raise LedgerError(
                        f"The ledger's witness at {self.file} is missing or empty.\n"
                        "  Without it, a ledger that lost charges cannot be told from a whole one. "
                        "Put it back, or name\n  its folder with ?witness= in the ledger's "
                        "address. If it is gone for good, run `dpops recover`."
                    )
                self.start()
            file = self.file.open("r+b", buffering=0)
        with file:
            with self._plain_errors():
                fcntl.flock(file, fcntl.LOCK_EX)
            yield file

    def reserve(self, file: BinaryIO, size: int) -> None:
        """Take the room on disk that the next `append` of this size will need."""
        if size:
            self._write(file, b" " * size)

    def append(self, file: BinaryIO, lines: bytes) -> None:
        if lines:
            self._write(file, lines)
            with self._plain_errors():
                os.fsync(file.fileno())

    def _write(self, file: BinaryIO, content: bytes) -> None:
        with self._plain_errors():
            file.seek(seen.end if (seen := self.last()) else 0)
            while content:
                content = content[file.write(content) :]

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
                f"The ledger's witness at {self.file} cannot be used: {error.strerror}.\n"
                "  Mend that, or move it and name its folder with ?witness= in the address."
            ) from None


def _every_seen(text: mmap.mmap | bytes) -> list[tuple[WitnessHead, int]]:
    """Each link, and where the line of its facts ends."""
    return [
        (WitnessHead(int(m[1]), m[2].decode(), m.end()), m.start()) for m in _SEEN.finditer(text)
    ]
