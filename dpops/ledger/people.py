"""What the ledger remembers of people: the group of each, and who has opted out.

It holds keyed hashes alone, and the key is a file outside the database. Nothing may show the
hashes or count them exactly.
"""

import hashlib
import os
import secrets
from collections.abc import Sequence
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from dpops.errors import LedgerError
from dpops.ledger import budgets
from dpops.ledger.charges import Entry, cost_of
from dpops.ledger.tables import BudgetRow, CountRow, GroupRow, KeyRow, now

# Where a session's `info` has the path of the key.
KEY_FILE = "key_file"
# Stands for the next group when a charge is only tried.
NEWCOMERS = "new"


def key(session: Session, *, create: bool = False) -> bytes:
    """Under another key everyone would be new, so only the one that the ledger knows will do."""
    file: Path = session.info[KEY_FILE]
    known = session.scalars(select(KeyRow.fingerprint)).all()
    try:
        if create and not known and not file.exists():
            _write_key(file)
        secret = bytes.fromhex(file.read_text(encoding="ascii"))
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else "It is damaged"
        raise LedgerError(
            f"Cannot use the key at {file}: {cause}.\n"
            "  Without it dpops cannot tell who has been read before or has opted out. Restore it, "
            "or name\n  its folder with ?keys= in the ledger's address."
        ) from None
    fingerprint = hashlib.sha256(secret).hexdigest()
    if create and not known:
        session.add(KeyRow(fingerprint=fingerprint))
    elif set(known) != {fingerprint}:
        raise LedgerError(f"The key at {file} is not this ledger's. Restore it from a backup.")
    return secret


def add_group(budget: BudgetRow, hashes: bytes) -> str:
    """Enrol people in a new group, and return its name."""
    name = f"{now():%Y-%m-%d}-{secrets.token_hex(4)}"
    budget.groups.append(GroupRow(name=name, people=hashes, drift_used=0))
    return name


def with_room(budget: BudgetRow, entries: Sequence[Entry], drift: float = 0.0) -> list[GroupRow]:
    """The groups that can pay for a cycle's entries, or a check's that take the share `drift`."""
    spend, costs = budgets.spend_of(budget), cost_of(entries).by_block.items()

    def fits(group: GroupRow) -> bool:
        kept = budget.drift_share - group.drift_used - drift
        used = spend.of_group(group.name).plus(costs).used(budget.limit)
        return used <= 1 and kept > -1e-12 if drift else used + max(0.0, kept) <= 1

    return list(filter(fits, budget.groups))


def last_count(session: Session, project: str) -> CountRow | None:
    query = select(CountRow).filter_by(project=project).order_by(CountRow.id.desc())
    return session.scalar(query.limit(1))


def count_behind(session: Session, groups: Sequence[str] | None) -> CountRow | None:
    """The count that let a charge to these groups go ahead, if there was one."""
    newest = (groups or [])[-1:]
    return session.scalar(select(CountRow).where(CountRow.newest_group.in_(newest)))


def _write_key(file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_suffix(".draft")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as text:
        print(secrets.token_hex(32), file=text, flush=True)
        os.fsync(text.fileno())
    draft.rename(file)
