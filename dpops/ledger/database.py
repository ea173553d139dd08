"""Connections and transactions. A database that is not there is an error, never an empty one."""

import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import Session

from dpops.errors import InputError, LedgerError, LedgerUnavailable
from dpops.ledger.tables import REVISION, IdentityRow

_WAIT_SECONDS = 60
_PASSING_FAULTS = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN")


class Database:
    def __init__(self, url: str) -> None:
        self.file = _file_of(url)
        self.place = str(self.file)
        # mode=rw stops SQLite from making an empty file where the ledger has gone missing.
        self._engine = sa.create_engine(
            sa.URL.create("sqlite", database=self.file.as_uri(), query={"mode": "rw", "uri": "1"}),
            poolclass=sa.NullPool,
            connect_args={"timeout": _WAIT_SECONDS, "isolation_level": None},
        )
        sa.event.listen(self._engine, "connect", _configure)

    def exists(self) -> bool:
        return self.file.exists()

    def create(self) -> str:
        """Make the tables and return the new identity. The file appears whole or not at all."""
        draft = self.file.with_name(f".{self.file.name}.{uuid.uuid4().hex}")
        identity = str(uuid.uuid4())
        try:
            self.file.parent.mkdir(parents=True, exist_ok=True)
            draft.touch()
            with Database(sqlite_url(draft)).write() as session:
                _migrate(session)
                session.add(IdentityRow(identity=identity))
            self.file.hardlink_to(draft)
        except OSError as error:
            raise LedgerError(
                f"Cannot create a ledger at {self.place}: {error.strerror}."
            ) from None
        finally:
            if draft.exists():
                draft.unlink()
        return identity

    def open(self) -> str:
        """Bring the tables up to date and return the ledger's identity."""
        if not self.exists():
            raise LedgerError(f"There is no ledger at {self.place}.")
        with self.read() as session:
            if not sa.inspect(session.connection()).has_table(IdentityRow.__tablename__):
                raise LedgerError(f"{self.place} is not a dpops ledger. Restore it from a backup.")
            revision = session.scalar(sa.text("SELECT version_num FROM alembic_version"))
            identity = session.scalars(sa.select(IdentityRow.identity)).one()
        if str(revision) > REVISION:
            raise LedgerError(f"A newer dpops wrote the ledger at {self.place}. Upgrade dpops.")
        if revision != REVISION:
            with self.write() as session:
                _migrate(session)
        return identity

    def read(self) -> AbstractContextManager[Session]:
        """A consistent view of the ledger."""
        return self._transaction("BEGIN")

    def write(self) -> AbstractContextManager[Session]:
        """A transaction that excludes other writers from its first read to its commit."""
        return self._transaction("BEGIN IMMEDIATE")

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Session]:
        try:
            with Session(self._engine, expire_on_commit=False) as session, session.begin():
                session.execute(sa.text(begin))
                yield session
        except sa.exc.DBAPIError as error:
            cause = f"The ledger at {self.place} cannot be used: {error.orig}."
            if getattr(error.orig, "sqlite_errorname", "").startswith(_PASSING_FAULTS):
                raise LedgerUnavailable(f"{cause} Check its disk, then try again.") from None
            raise LedgerError(f"{cause} If it is damaged, restore it from a backup.") from None


def sqlite_url(file: Path) -> str:
    return sa.URL.create("sqlite", database=str(file)).render_as_string()


def _file_of(url: str) -> Path:
    try:
        parsed = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        parsed = None
    if not parsed or parsed.drivername != "sqlite" or parsed.database in (None, "", ":memory:"):
        raise InputError("A ledger's address must name a SQLite file, like sqlite:///ledger.db.")
    return Path(str(parsed.database)).absolute()


def _configure(connection: Any, _record: object) -> None:
    connection.execute("PRAGMA foreign_keys = ON")
    # An acknowledged charge must outlive a power cut, and EXTRA also syncs the journal's folder.
    connection.execute("PRAGMA synchronous = EXTRA")


def _migrate(session: Session) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": session.connection()})
    config.set_main_option("script_location", "dpops.ledger:migrations")
    command.upgrade(config, "head")
