"""A ledger in one SQLite file."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from dpops.errors import LedgerError

_PASSING_FAULTS = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN")


class Sqlite:
    to_read = ("BEGIN",)
    to_write = ("BEGIN IMMEDIATE",)

    def __init__(self, file: Path, wait_seconds: int) -> None:
        self.file, self.place, self.folder = file, str(file), file.parent
        # The folder is left out, because the witness moves with it.
        self.location = file.name
        self._wait_seconds = wait_seconds
        self.engine = _engine(file, wait_seconds)

    def exists(self) -> bool:
        try:
            return self.file.exists()
        except OSError as error:
            raise LedgerError(f"Cannot reach {self.place}: {error.strerror}.") from None

    @contextmanager
    def draft(self) -> Iterator["Sqlite"]:
        """Where to build a new ledger, so that it appears whole or not at all."""
        draft = self.file.with_name(f".{self.file.name}.{uuid.uuid4().hex}")
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            draft.touch()
            yield Sqlite(draft, self._wait_seconds)
            self.file.hardlink_to(draft)
        except OSError as error:
            raise LedgerError(
                f"Cannot create a ledger at {self.place}: {error.strerror}."
            ) from None
        finally:
            if draft.exists():
                draft.unlink()

    def passing_fault(self, error: BaseException | None) -> str | None:
        """What to do about the error, if trying again may work."""
        passing = getattr(error, "sqlite_errorname", "").startswith(_PASSING_FAULTS)
        return "Check its disk, then try again." if passing else None


@lru_cache(maxsize=16)
def _engine(file: Path, wait_seconds: int) -> sa.Engine:
    """An engine holds no connection, and is kept only so that its compiled queries are reused."""
    # mode=rw stops SQLite from making an empty file where the ledger has gone missing.
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=file.as_uri(), query={"mode": "rw", "uri": "1"}),
        poolclass=sa.NullPool,
        connect_args={"timeout": wait_seconds, "isolation_level": None},
    )
    sa.event.listen(engine, "connect", _configure)
    return engine


def _configure(connection: Any, _record: object) -> None:
    connection.execute("PRAGMA foreign_keys = ON")
    # An acknowledged charge must outlive a power cut, and EXTRA also syncs the journal's folder.
    connection.execute("PRAGMA synchronous = EXTRA")
