"""The ledger's records of people: which group each is in, and who has opted out.

Ids are stored only as keyed hashes, and the key is kept outside the database. No code may output
the hashes or an exact count of them.
"""

import hashlib
import secrets
from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from dpops.errors import LedgerError
from dpops.ledger import budgets
from dpops.ledger.charges import Entry, cost_of
from dpops.ledger.key import KEY_VARIABLE, Key, read_if_present
from dpops.ledger.tables import BudgetRow, CountRow, GroupRow, KeyRow, now

# The entry of `Session.info` that holds the ledger's `Key`.
KEY = "key"
# The placeholder name of the next group, for checking a charge without recording it.
NEWCOMERS = "new"


def key(session: Session, *, create: bool = False) -> bytes:
    """Return the secret key for hashing ids, after checking it against the stored fingerprint.

    Under any other key, everyone would look new and get a fresh budget. `create` makes and records
    a key if the ledger has none yet.
    """
    kept: Key = session.info[KEY]
    known = session.scalars(select(KeyRow.fingerprint)).all()
    try:
        secret = kept.read(create=create and not known)
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else "It is damaged"
        raise LedgerError(
            f"Cannot use the key at {kept.place}: {cause}.\n"
            "  Without it dpops cannot tell who or what has been read before, or who has opted "
            f"out. Restore it,\n  name its folder with ?keys= in the ledger's address, or give "
            f"it in {KEY_VARIABLE}."
        ) from None
    fingerprint = hashlib.sha256(secret).hexdigest()
    if create and not known:
        session.add(KeyRow(fingerprint=fingerprint))
    elif set(known) != {fingerprint}:
        raise LedgerError(
            f"The key at {kept.place} is not this ledger's. Restore it from a backup."
        )
    return secret


def key_if_present(session: Session, *, create: bool = False) -> bytes | None:
    """Return the key for hashing a delivery's contents, or None if this machine has none.

    Unlike `key`, this does not tie the ledger to the key, since nothing is unsafe without it.
    `create` needs a write transaction, and never replaces a key that the ledger knows.
    """
    create = create and not session.scalar(select(KeyRow.id))
    return read_if_present(session.info[KEY], create=create)


def add_group(budget: BudgetRow, hashes: bytes) -> str:
    """Enrol people in a new group, and return its name."""
    name = f"{now():%Y-%m-%d}-{secrets.token_hex(4)}"
    budget.groups.append(GroupRow(name=name, people=hashes, drift_used=0))
    return name


def with_room(budget: BudgetRow, entries: Sequence[Entry], drift: float = 0.0) -> list[GroupRow]:
    """Return the groups that can pay for these entries.

    For a cycle, a group must also keep its drift reserve. For a drift check, `drift` is the check's
    share, which must fit in that reserve.
    """
    spend, costs = budgets.spend_of(budget), cost_of(entries).by_block.items()

    def fits(group: GroupRow) -> bool:
        kept = budget.drift_share - group.drift_used - drift
        used = spend.of_group(group.name).plus(costs).used(budget.limit)
        return used <= 1 and kept > -1e-12 if drift else used + max(0.0, kept) <= 1

    return list(filter(fits, budget.groups))


def last_count(session: Session, project: str) -> CountRow | None:
    """Return the project's latest noised count of people with budget left."""
    query = select(CountRow).filter_by(project=project).order_by(CountRow.id.desc())
    return session.scalar(query.limit(1))


def count_behind(session: Session, groups: Sequence[str] | None) -> CountRow | None:
    """Return the noised count of people that allowed a charge to these groups, if any."""
    newest = (groups or [])[-1:]
    return session.scalar(select(CountRow).where(CountRow.newest_group.in_(newest)))
