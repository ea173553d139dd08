"""A ledger in a PostgreSQL database, which many machines share."""

import json
import math
import os
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from dpops import extras
from dpops.errors import InputError
from dpops.ledger.tables import IdentityRow

_WRITERS_LOCK = int.from_bytes(b"dpops")
_NO_PRIVILEGE = "42501"
# Below 1, the server rounds the floats that it sends.
_EXACT_FLOATS = "SET LOCAL extra_float_digits = 3"
DURABLE_COMMIT = (
    "SELECT set_config('synchronous_commit', 'on', true)"
    " WHERE current_setting('synchronous_commit') = 'off'"
)
# PostgreSQL's JSON has no NaN or infinity, so each is stored as an object with this key.
_NOT_FINITE = "dpops:float"


class Postgres:
    to_read = ("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY", _EXACT_FLOATS)

    def __init__(self, url: sa.URL, wait_seconds: int) -> None:
        extras.require("postgres")
        self.place = url.set(drivername="postgresql", query={}).render_as_string()
        self.location = f"{url.host or url.query.get('host')}:{url.port or 5432}/{url.database}"
        state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
        self.folder = Path(state, "dpops")
        # Whatever the server's defaults: a stricter isolation would take its snapshot before the
        # lock and miss the last writer's charge, and a commit must be on disk before it returns.
        self.to_write = (
            "SET TRANSACTION ISOLATION LEVEL READ COMMITTED",
            DURABLE_COMMIT,
            _EXACT_FLOATS,
            f"SET LOCAL lock_timeout = '{wait_seconds}s'",
            f"SELECT pg_advisory_xact_lock({_WRITERS_LOCK})",
        )
        # Without a pool no connection is shared by a fork or outlives a restart of the server.
        defaults = {"connect_timeout": "10", "client_encoding": "utf8"}
        try:
            self.engine = sa.create_engine(
                url.set(query={**defaults, **self._options(url)}),
                poolclass=sa.NullPool,
                # Behind a pooler such as PgBouncer, prepared statements outlive their client.
                connect_args={"prepare_threshold": None},
                json_serializer=lambda value: json.dumps(_finite(value)),
                json_deserializer=lambda text: json.loads(text, object_hook=_unwrapped),
            )
        except sa.exc.ArgumentError:
            raise InputError(f"The options in the address of {self.place} are not valid.") from None

    def _options(self, url: sa.URL) -> Mapping[str, str | tuple[str, ...]]:
        """Only libpq's options are passed on: the driver's `autocommit` would undo the locking."""
        import psycopg

        options = url.difference_update_query(["prepare_threshold"]).query
        known = {option.keyword.decode() for option in psycopg.pq.Conninfo.get_defaults()}
        if unknown := sorted(options.keys() - known):
            raise InputError(f'In the address of {self.place}, "{unknown[0]}" is not an option.')
        return options

    def exists(self) -> bool:
        return sa.inspect(self.engine).has_table(IdentityRow.__tablename__)

    def draft(self) -> AbstractContextManager["Postgres"]:
        """Tables appear when their transaction commits, so a new ledger is built in place."""
        return nullcontext(self)

    def passing_fault(self, error: BaseException | None) -> str | None:
        """What to do about the error, if trying again may work."""
        import psycopg

        state = getattr(error, "sqlstate", None)
        if state == _NO_PRIVILEGE:
            return "Grant this user the right, then try again."
        passing = psycopg.OperationalError | psycopg.errors.ReadOnlySqlTransaction
        if state is None or isinstance(error, passing):
            return "Check the address and the server, then try again."
        return None


def _finite(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else {_NOT_FINITE: str(value)}
    if isinstance(value, dict):
        return {key: _finite(part) for key, part in value.items()}
    return [_finite(part) for part in value] if isinstance(value, list | tuple) else value


def _unwrapped(value: dict[str, Any]) -> Any:
    wrapped = len(value) == 1 and value.get(_NOT_FINITE) in ("nan", "inf", "-inf")
    return float(value[_NOT_FINITE]) if wrapped else value
