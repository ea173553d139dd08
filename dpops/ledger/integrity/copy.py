"""Copying a ledger into another database. The original is closed, since two would each spend."""

import shutil

import sqlalchemy as sa
from sqlalchemy.orm import Session

from dpops.errors import LedgerError, error_listing
from dpops.ledger.database import Database
from dpops.ledger.integrity.verification import examine
from dpops.ledger.tables import Base, MoveRow

_AT_ONCE = 50


def move(source: Database, target: Database) -> None:
    """The copy keeps the ledger's identity and chain, so every `dpops.lock` stays true."""
    if target.exists():
        raise LedgerError(f"There is a ledger at {target.place} already, and two cannot be merged.")

    def fill(copy: Session) -> None:
        # The original closes first. If the copy then fails to commit, copying again mends it.
        with source.unchecked(write=True) as original:
            if original.scalar(sa.select(MoveRow.place)) != target.place:
                source.refuse_if_moved(original)
                original.add(MoveRow(place=target.place))
            if problems := examine(original, source.witness, source.witness.last()).problems:
                raise error_listing(
                    "Only a ledger that passes `dpops verify` is copied:", [*problems]
                )
            for table in Base.metadata.sorted_tables:
                if table.name != MoveRow.__tablename__:
                    _copy(table, original, copy, target)
            _copy_key(source, target)

    target.build(source.identity, fill)
    if source.witness.file.resolve() != target.witness.file.resolve():
        source.witness.retire()


def _copy(table: sa.Table, original: Session, copy: Session, target: Database) -> None:
    plain = sa.table(
        table.name, *(sa.column(c.name, getattr(c.type, "impl", c.type)) for c in table.columns)
    )
    rows = original.execute(sa.select(plain).execution_options(yield_per=_AT_ONCE)).mappings()
    for some in rows.partitions():
        with target.plain_errors():
            copy.execute(sa.insert(plain), [dict(row) for row in some])
    if copy.get_bind().dialect.name == "postgresql" and "id" in table.columns:
        counter = sa.func.pg_get_serial_sequence(table.name, "id")
        with target.plain_errors():
            copy.execute(sa.select(sa.func.setval(counter, sa.func.max(table.c.id))))


def _copy_key(source: Database, target: Database) -> None:
    try:
        if source.key_file.exists() and not target.key_file.exists():
            target.key_file.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source.key_file, target.key_file)
    except OSError as error:
        raise LedgerError(f"Cannot copy the key to {target.key_file}: {error.strerror}.") from None
