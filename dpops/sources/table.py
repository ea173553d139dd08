"""A database's table or view as a data source. One statement reads it, and so one version."""

import csv
import io
import secrets
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import sqlalchemy as sa

from dpops.errors import InputError, StoreUnavailable
from dpops.project.section import casefolded
from dpops.sources.base import Partition, TableRows
from dpops.stores.database import data_login, open_engine
from dpops.stores.login import Login

LOCK_WAIT_SECONDS = 60
_BATCH = 10_000
# DuckDB's names for the types that are not read as plain text.
_TYPES: dict[Any, str] = {
    sa.Boolean: "BOOLEAN",
    sa.ARRAY: "VARCHAR[]",
    sa.JSON: "JSON",
    (sa.LargeBinary, sa.BINARY, sa.VARBINARY): "BLOB",
    sa.Float: "DOUBLE",
}
# A value's text decides a person's block and the hash of the rows, so no default of the server or
# of the role may change it.
_POSTGRES_FORMATS = (
    "SET TRANSACTION READ ONLY; SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO'; "
    "SET LOCAL IntervalStyle = 'postgres'; SET LOCAL extra_float_digits = 3; "
    "SET LOCAL bytea_output = 'hex'"
)


@dataclass(frozen=True)
class TableSource:
    """A `Source` of one table, named as "table" or "schema.table".

    Attributes:
        folder: Where a SQLite file's relative path starts.
    """

    separable: ClassVar[bool] = False
    versioned: ClassVar[bool] = False
    url: str
    table: str
    login: Login
    folder: Path

    def partitions(self) -> list[Partition]:
        return [Partition(self.table, secrets.randbits(63))]

    def read(
        self, partitions: Sequence[Partition], columns: Collection[str] | None
    ) -> list[TableRows]:
        login, name = data_login(self.login), f'The table "{self.table}"'
        engine = open_engine(self.url, login, self.folder)
        schema, _, table = self.table.rpartition(".")
        with login.explained(f"connect to {self.url}"):
            connection = engine.connect()
        with connection:
            with login.explained(f'find "{self.table}" at {self.url}'):
                described = self._columns(connection, schema, table)
            wanted = None if columns is None else set(map(casefolded, columns))
            header = [column["name"] for column in described]
            types = {
                at: _type(column["type"], engine.dialect.name)
                for at, column in enumerate(described)
                if wanted is None or casefolded(column["name"]) in wanted
            }
            if not types:  # The reader says which columns are missing.
                return [TableRows(name, header, types, b"")]
            names = [header[at] for at in types]
            try:
                if (engine.dialect.name, engine.driver) == ("postgresql", "psycopg"):
                    text = _copied(connection, schema, table, names)
                else:
                    text = _selected(connection, schema, table, names, "BLOB" in types.values())
            except Exception as error:
                connection.invalidate()
                # The database's own message may quote a cell.
                kind = type(getattr(error, "orig", error)).__name__
                raise StoreUnavailable(
                    f"{name} at {self.url} could not be read: {kind}.\n"
                    "  The database's log has the details. Check that this user may select the "
                    "project's columns,\n  and try again. That costs no budget."
                ) from None
        if not text:
            raise InputError(f"{name} at {self.url} has no rows.")
        return [TableRows(name, header, types, text)]

    def _columns(self, connection: sa.Connection, schema: str, table: str) -> Sequence[Any]:
        if connection.dialect.name == "postgresql":
            connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{LOCK_WAIT_SECONDS}s'")
        try:
            # A type that SQLAlchemy does not know is read as text, which needs no warning.
            with warnings.catch_warnings(action="ignore", category=sa.exc.SAWarning):
                return sa.inspect(connection).get_columns(table, schema or None)
        except sa.exc.NoSuchTableError:
            raise InputError(
                f'There is no table or view "{self.table}" at {self.url}.\n'
                '  Write its name in the letter case that the database has, as "table" or '
                '"schema.table", without quotes.'
            ) from None


def _type(declared: object, dialect: str) -> str:
    if dialect == "postgresql" and isinstance(declared, sa.REAL):
        return "FLOAT"
    return next((name for kind, name in _TYPES.items() if isinstance(declared, kind)), "VARCHAR")


def _copied(connection: sa.Connection, schema: str, table: str, names: Sequence[str]) -> bytes:
    from psycopg import sql

    # Unquoted, a byte order mark would be dropped from the first row's first cell alone.
    statement = sql.SQL("COPY (SELECT {} FROM {}) TO STDOUT (FORMAT csv, FORCE_QUOTE *)").format(
        sql.SQL(", ").join(map(sql.Identifier, names)),
        sql.Identifier(*filter(None, (schema, table))),
    )
    text = io.BytesIO()
    cursor: Any = connection.connection.cursor()
    cursor.execute(_POSTGRES_FORMATS, prepare=False)
    with cursor.copy(statement) as rows:
        text.writelines(rows)
    return text.getvalue()


def _selected(
    connection: sa.Connection, schema: str, table: str, names: Sequence[str], has_bytes: bool
) -> bytes:
    # The columns are given no types, so that SQLAlchemy converts no cell.
    query = sa.select(sa.table(table, *map(sa.column, names), schema=schema or None))
    text = io.TextIOWrapper(content := io.BytesIO(), "utf-8", newline="")
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL)
    for batch in connection.execution_options(yield_per=_BATCH).execute(query).partitions():
        writer.writerows((map(_hexadecimal, row) for row in batch) if has_bytes else batch)
    text.flush()
    return content.getvalue()


def _hexadecimal(cell: object) -> object:
    return f"\\x{cell.hex()}" if isinstance(cell, bytes | bytearray | memoryview) else cell
