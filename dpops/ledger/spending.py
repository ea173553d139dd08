"""The three ways to turn a charge into a result. Each releases at most one result per charge.

Use `spend_once` if the work cannot be observed while it runs and was charged for beforehand, and
`record_claimed` if it cannot be observed and is charged for afterwards. Use `claim_then_run` if
anyone can observe the work while it runs.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar, Unpack

from sqlalchemy.orm import Session

from dpops.accounting.mechanisms import Mechanism
from dpops.errors import InputError
from dpops.ledger import charges, parties
from dpops.ledger.blocks import ALL_BLOCKS
from dpops.ledger.claims import claim
from dpops.ledger.database import Database
from dpops.ledger.tables import BudgetRow, ChargeRow

ALREADY_USED = "This charge has given its one result. Make a new charge."
Result = TypeVar("Result")
Stored = TypeVar("Stored")


@dataclass(frozen=True)
class ChargeSnapshot:
    """A charge, copied out of its transaction so that the ledger is not locked during work.

    Attributes:
        token: Identifies the charge across copies of the ledger.
        mechanisms: What was paid for, by the names of the entries.
        groups: The only groups that paid, if the budget renews.
        by_block: Whether some entry was paid by the training or the held-out block alone.
    """

    token: str
    mechanisms: Mapping[str, Mechanism]
    groups: Sequence[str] | None
    by_block: bool


def spend_once(
    database: Database,
    charge_id: int,
    *,
    compute: Callable[[ChargeSnapshot], Result],
    store: Callable[[Session, ChargeRow, Result], object],
) -> bool:
    """Compute a result in memory, then claim the charge and store the result in one transaction.

    `compute` must not output or save anything. A retry after a failure then costs no budget, and
    if two processes race, only one result is stored.

    Returns:
        False if the charge had given its result already. The caller must then show nothing that
        it computed.
    """
    with database.read() as session:
        charge = session.get_one(ChargeRow, charge_id)
        if charge.claim:
            return False
        snapshot = ChargeSnapshot(
            charge.token,
            {entry.name: entry.mechanism for entry in charge.entries},
            charge.groups,
            by_block=any(entry.block != ALL_BLOCKS for entry in charge.entries),
        )
    result = compute(snapshot)
    with database.write() as session:
        if claimed := claim(charge := session.get_one(ChargeRow, charge_id)):
            store(session, charge, result)
    return claimed


def record_claimed(
    session: Session,
    budget: BudgetRow,
    entries: Sequence[charges.Entry],
    **details: Unpack[charges.Details],
) -> ChargeRow:
    """Charge for a result that is still only in memory, and claim the charge.

    The caller stores the result in the same transaction, and shows it only after the commit.
    """
    claim(charge := charges.record(session, budget, entries, **details))
    return charge


def claim_then_run(
    database: Database,
    charge_id: int,
    *,
    ancestors: Collection[int],
    compute: Callable[[], Result],
    store: Callable[[Session, ChargeRow, Result], Stored],
) -> Stored:
    """Claim the charge, then compute and store its result. A retry needs a new charge.

    The allowance of each party that will receive the result is first charged for `ancestors`, the
    earlier charges that the result depends on.
    """
    with database.write() as session:
        if not claim(charge := session.get_one(ChargeRow, charge_id)):
            raise InputError(ALREADY_USED)
        for receipt in charge.receipts:
            parties.receive(charges.lineage_charges(session, sorted(ancestors)), receipt.party)
    result = compute()
    with database.write() as session:
        return store(session, session.get_one(ChargeRow, charge_id), result)
