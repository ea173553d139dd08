"""Witnesses in a second PostgreSQL database, as the rows of one table."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from dpops.errors import InputError
from dpops.ledger.backends.postgres import DURABLE_COMMIT, Postgres
from dpops.ledger.integrity.witness_lines import TAIL
from dpops.ledger.integrity.witness_segments import SegmentLog, as_ledger_errors
from dpops.stores.login import Login

_TABLE = sa.Table(
    "dpops_witness",
    sa.MetaData(),
    sa.Column("ledger", sa.Text, primary_key=True),
    sa.Column("segment", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("lines", sa.LargeBinary, nullable=False),
)
_UNDEFINED_TABLE = "42P01"
# Less than another writer waits for the ledger's lock, which is held meanwhile.
_STATEMENT_TIMEOUT = "SET LOCAL statement_timeout = '30s'"
SAME_DATABASE = (
    "The witness's database holds a ledger, so a restore would take the witness back with it.\n"
    "  Give the witness a database of its own, best on another server."
)


@dataclass(frozen=True)
class DatabaseStore:
    server: Postgres
    login: Login

    @property
    def place(self) -> str:
        return f"postgresql://{self.server.location}"

    def identities(self) -> list[str]:
        with as_ledger_errors():
            return sorted(row[0] for row in self.rows(sa.select(_TABLE.c.ledger).distinct()))

    def log(self, identity: str) -> SegmentLog:
        return SegmentLog(_Rows(self, identity, self.place))

    @contextmanager
    def connected(self) -> Iterator[sa.Connection]:
        explained = self.login.explained(f"use the ledger's witness at {self.place}")
        with explained, self.server.engine.connect() as connection:
            connection.exec_driver_sql(_STATEMENT_TIMEOUT)
            yield connection

    def rows(self, query: sa.Select[Any]) -> Sequence[Any]:
        """A table that is not there is a witness that is missing, as a file would be."""
        with self.connected() as connection:
            try:
                return connection.execute(query).all()
            except sa.exc.ProgrammingError as error:
                if getattr(error.orig, "sqlstate", None) != _UNDEFINED_TABLE:
                    raise
                return []


@dataclass(frozen=True)
class _Rows:
    store: DatabaseStore
    identity: str
    place: str

    def prepare(self) -> None:
        with self.store.connected() as connection:
            if self.store.server.exists():
                raise InputError(SAME_DATABASE)
            _TABLE.create(connection, checkfirst=True)
            connection.commit()

    def newest(self) -> tuple[int, bytes]:
        tail = sa.func.substr(_TABLE.c.lines, sa.func.length(_TABLE.c.lines) - TAIL)
        query = self._own(tail).order_by(_TABLE.c.segment.desc()).limit(1)
        return next(((number, bytes(end)) for number, end in self.store.rows(query)), (0, b""))

    def read(self, number: int) -> bytes:
        query = self._own(_TABLE.c.lines).where(_TABLE.c.segment == number)
        return b"".join(lines for _, lines in self.store.rows(query))

    def read_all(self) -> dict[int, bytes]:
        return dict(self.store.rows(self._own(_TABLE.c.lines)))

    def create(self, number: int, content: bytes) -> bool:
        with self.store.connected() as connection:
            connection.exec_driver_sql(DURABLE_COMMIT)
            try:
                connection.execute(sa.insert(_TABLE).values((self.identity, number, content)))
            except sa.exc.IntegrityError:
                return False
            connection.commit()
        return True

    def try_writing(self) -> None:
        with self.store.connected() as connection:
            connection.execute(sa.insert(_TABLE).values((self.identity, 0, b"")))
            connection.rollback()

    def _own(self, column: Any) -> sa.Select[Any]:
        return sa.select(_TABLE.c.segment, column).where(_TABLE.c.ledger == self.identity)
