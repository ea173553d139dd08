"""A ledger in a PostgreSQL database, which many machines share."""

import os
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import sqlalchemy as sa

from dpops import extras
from dpops.ledger.tables import IdentityRow

_WRITERS_LOCK = int.from_bytes(b"dpops")
_NO_PRIVILEGE = "42501"


class Postgres:
    to_read = ("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY",)

    def __init__(self, url: sa.URL, wait_seconds: int) -> None:
        extras.require("postgres")
        self.place = url.set(drivername="postgresql", query={}).render_as_string()
        state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
        self.folder = Path(state, "dpops")
        # Whatever the server's defaults: a stricter isolation would take its snapshot before the
        # lock and miss the last writer's charge, and a commit must be on disk before it returns.
        self.to_write = (
            "SET TRANSACTION ISOLATION LEVEL READ COMMITTED",
            "SELECT set_config('synchronous_commit', 'on', true)"
            " WHERE current_setting('synchronous_commit') = 'off'",
            f"SET LOCAL lock_timeout = '{wait_seconds}s'",
            f"SELECT pg_advisory_xact_lock({_WRITERS_LOCK})",
        )
        # Without a pool no connection is shared by a fork or outlives a restart of the server.
        defaults = {"connect_timeout": "10", "client_encoding": "utf8"}
        self.engine = sa.create_engine(
            url.set(query={**defaults, **url.query}), poolclass=sa.NullPool
        )

    def exists(self) -> bool:
        return sa.inspect(self.engine).has_table(IdentityRow.__tablename__)

    def draft(self) -> AbstractContextManager["Postgres"]:
        """Tables appear when their transaction commits, so a new ledger is built in place."""
        return nullcontext(self)

    def passing_fault(self, error: BaseException | None) -> str | None:
        """What to do about the error, if trying again may work."""
        import psycopg

        if getattr(error, "sqlstate", None) == _NO_PRIVILEGE:
            return "Grant this user the right, then try again."
        if isinstance(error, psycopg.OperationalError | psycopg.errors.ReadOnlySqlTransaction):
            return "Check the address and the server, then try again."
        return None
