"""The witness: a record outside the database that remembers how far the chain has come."""

import json
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from dpops.errors import LedgerError, RolledBack
from dpops.ledger.integrity import chain, witness_records
from dpops.ledger.integrity.witness_lines import WitnessHead, every_seen, lines_of
from dpops.ledger.integrity.witness_log import Log, Writer
from dpops.ledger.tables import LinkRow

# Among a link's facts, the key under which the ledger says where it is.
LOCATION = "location"
_LINKS_AT_ONCE = 1_000


@dataclass(frozen=True)
class Witness:
    """A witness for the length of one transaction. A later one needs a new `Witness`.

    `ledger` is for messages. `location` leaves out what differs between users of one ledger.
    """

    identity: str
    log: Log
    ledger: str
    location: str
    required: bool

    def last(self) -> WitnessHead | None:
        return self.log.last()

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
        with self.log.contents() as text:
            return [seen.number for seen in every_seen(text)[:1]] == [1]

    def lost(self, session: Session) -> Iterator[dict[str, Any] | None]:
        """The facts of the links that the witness saw and the ledger lacks."""
        return self.facts(besides=set(session.scalars(select(LinkRow.digest))))

    def facts(self, besides: Collection[str] = ()) -> Iterator[dict[str, Any] | None]:
        """The facts of each link that the witness saw, oldest first, but for those digests.

        None stands for links that it cannot tell of: damaged ones, or those before its first.
        """
        with self.log.contents() as text:
            start = 0
            for seen in every_seen(text):
                if seen.digest not in besides:
                    if start == 0 and seen.number > 1:
                        yield None
                    try:
                        yield json.loads(text[start : seen.start])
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
                facts = {**its_facts, LOCATION: [{"ledger": self.location}]}
                lines.append(lines_of(link.id, link.digest, facts))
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
            with self.log.contents() as text:
                return max((s.number for s in every_seen(text) if s.digest in held), default=0)
        # A new witness hears the whole history, so that it can rebuild the ledger. A machine's own
        # starts at the head, since a container may start one at every write.
        return head.id - 1 if not self.required and (head := chain.head(session)) else 0

    def held(self, *, starting: bool = False) -> AbstractContextManager[Writer]:
        """Open the witness for `append`, starting it if that is allowed."""
        if self.last() is None:
            if self.log.is_retired():
                raise LedgerError(
                    f"The ledger at {self.ledger} is a backup of one that `dpops copy` moved, or "
                    "its address still names the witness from before.\n  Use the new address, or "
                    "name the new witness with ?witness= and run `dpops recover`."
                )
            if self.required and not starting:
                raise LedgerError(
                    f"The ledger's witness at {self.log.place} is missing or empty.\n"
                    "  Without it, a ledger that lost charges cannot be told from a whole one. "
                    "Put it back, or name\n  its place with ?witness= in the ledger's "
                    "address. If it is gone for good, run `dpops recover`."
                )
            self.log.start()
        return self.log.writer()

    def append(self, writer: Writer, lines: bytes) -> None:
        if lines:
            writer.append(lines)

    def begin(self, session: Session) -> None:
        """Start the witness and, unless it has heard of this ledger before, tell it everything."""
        self.log.start()
        with self.held(starting=True) as writer:
            if self.last() is None:
                self.append(writer, self.unwitnessed_links(session))
