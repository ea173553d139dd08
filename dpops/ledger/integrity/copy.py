"""Copying a ledger into another database. The original is closed, since two would each spend."""

import sqlalchemy as sa
from sqlalchemy.orm import Session

from dpops.errors import LedgerError, error_listing
from dpops.ledger.database import Database
from dpops.ledger.integrity.verification import examine
from dpops.ledger.key import KeyFile, read_if_present
from dpops.ledger.tables import Base, MoveRow

_AT_ONCE = 50


def move(source: Database, target: Database) -> None:
    """The copy keeps the ledger's identity and chain, so every `dpops.lock` stays true."""
    if (copied := target.exists()) and not _is_copy_of(source, target):
        raise LedgerError(f"There is a ledger at {target.place} already, and two cannot be merged.")

    def fill(copy: Session) -> None:
        # The original closes first. If the copy then fails to commit, copying again mends it.
        with source.unchecked(write=True) as original:
            if original.scalar(sa.select(MoveRow.place)) != target.place:
                source.refuse_if_moved(original)
                original.add(MoveRow(place=target.place))
            _refuse_faults(source, original)
            for table in Base.metadata.sorted_tables:
                if table.name != MoveRow.__tablename__:
                    _copy(table, original, copy, target)
            _copy_key(source, target)

    if not copied:
        target.build(source.identity, fill)
    if source.witnesses.place != target.witnesses.place:
        # Otherwise a backup of the original, which is not closed, could spend.
        with target.unchecked(write=True) as session:
            _replace_witness(source, target, session)


def _is_copy_of(source: Database, target: Database) -> bool:
    """Whether an earlier move got as far as the copy, so that only its witness may be left."""
    with source.unchecked(write=False) as session:
        moved_there = session.scalar(sa.select(MoveRow.place)) == target.place
    return moved_there and target.open() == source.identity


def only_the_witness_differs(source: Database, target: Database) -> bool:
    same = source.store.location == target.store.location and target.exists()
    other_witness = source.witnesses.place != target.witnesses.place
    return same and other_witness and target.open() == source.identity


def move_witness(source: Database, target: Database) -> None:
    """Tell a new witness the ledger's whole history, and retire the old one."""
    if target.address.witness is None:
        raise LedgerError("Name the witness's new place with ?witness= in the address.")
    with source.unchecked(write=True) as session:
        source.refuse_if_moved(session)
        _refuse_faults(source, session)
        _copy_key(source, target)
        _replace_witness(source, target, session)


def _replace_witness(source: Database, target: Database, session: Session) -> None:
    target.refuse_if_moved(session)
    (witness := target.witness).begin(session)
    # An earlier attempt may have left the new witness behind the ledger.
    with witness.held() as writer:
        witness.check(session, witness.last())
        witness.append(writer, witness.unwitnessed_links(session))
    source.witness.log.retire()
    # Two addresses can name one place, and the witness there must then begin again.
    target.witness.begin(session)


def _refuse_faults(source: Database, session: Session) -> None:
    if problems := examine(session, source.witness, source.witness.last()).problems:
        raise error_listing("Only a ledger that passes `dpops verify` is copied:", [*problems])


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
    secret, key = read_if_present(source.key), target.key
    if secret and isinstance(key, KeyFile):
        try:
            if not key.file.exists():
                key.write(secret)
        except OSError as error:
            raise LedgerError(f"Cannot copy the key to {key.place}: {error.strerror}.") from None
    elif secret and key.read() != secret:
        raise LedgerError(f"The key in {key.place} is not the one at {source.key.place}.")
