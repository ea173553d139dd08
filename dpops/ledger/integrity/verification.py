"""Checking a ledger from its first link on: the chain, the witness and every total."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from dpops.accounting.curve import Curve
from dpops.ledger import budgets
from dpops.ledger.blocks import Spend, blocks_of
from dpops.ledger.database import Database
from dpops.ledger.integrity import chain
from dpops.ledger.integrity.witness import Witness
from dpops.ledger.integrity.witness_lines import WitnessHead
from dpops.ledger.tables import ChargeRow, EntryRow, LinkRow, ReceiptRow

_MAX_PROBLEMS = 20


@dataclass(frozen=True)
class Verification:
    """`head` stands for the whole history: whoever notes it can later prove what was there."""

    problems: tuple[str, ...]
    links: int
    head: str | None
    witnessed: int

    @property
    def ok(self) -> bool:
        return not self.problems


def verify(database: Database) -> Verification:
    seen = database.witness.last()
    with database.unchecked(write=False) as session:
        database.refuse_if_moved(session)
        return examine(session, database.witness, seen)


def is_whole(database: Database) -> bool:
    """Whether the ledger agrees with itself, whatever its witness says."""
    with database.unchecked(write=False) as session:
        return examine(session, None, None).ok


def examine(session: Session, witness: Witness | None, seen: WitnessHead | None) -> Verification:
    """Given no witness, it checks the ledger against itself alone."""
    problems: list[str] = []
    links: list[LinkRow] = []
    try:
        links += session.scalars(select(LinkRow).order_by(LinkRow.id))
        problems.extend(_witness(session, witness, seen) if witness else ())
        problems.extend(_chain(session, links))
        problems.extend(_totals(session))
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError):
        problems.append("A row holds a value of a kind that dpops never writes.")
    if (more := len(problems) - _MAX_PROBLEMS) > 0:
        problems[_MAX_PROBLEMS:] = [f"And {more:,} more."]
    head = links[-1].digest if links else None
    return Verification(tuple(problems), len(links), head, seen.number if seen else 0)


def _chain(session: Session, links: list[LinkRow]) -> Iterator[str]:
    prints = {name: chain.fingerprints(session, name) for name in chain.CHAINED}
    unlinked = {name: set(rows) for name, rows in prints.items()}
    number, before = 0, ""
    for link in links:
        rows = [(name, id_) for name, ids in link.rows.items() for id_ in ids]
        for name, id_ in rows:
            unlinked[name].discard(id_)
        if link.id != number + 1:
            yield f"Link {number + 1} of the chain was deleted."
        elif gone := [(name, id_) for name, id_ in rows if id_ not in prints[name]]:
            yield from (f"Row {id_} of {name} was deleted (link {link.id})." for name, id_ in gone)
        elif chain.digest_of(before, link.rows, prints) != link.digest:
            tables = ", ".join(f"{name} {ids[0]}" for name, ids in link.rows.items())
            yield f"Link {link.id} or one of its rows was edited. They start at: {tables}."
        number, before = link.id, link.digest
    for name, ids in unlinked.items():
        yield from (f"Row {id_} of {name} is in no link of the chain." for id_ in sorted(ids))


def _witness(session: Session, witness: Witness, seen: WitnessHead | None) -> Iterator[str]:
    if seen and witness.is_ahead(session, seen):
        yield (
            f"The witness has seen a link {seen.number} that the ledger lacks: the ledger was "
            "rolled back or rewritten."
        )
    elif witness.required and not seen:
        place = witness.log.place
        yield f"The witness at {place} is missing or empty, so a rollback would not show."


def _totals(session: Session) -> Iterator[str]:
    receivers: dict[int, list[str]] = defaultdict(list)
    for charge_id, party in session.execute(select(ReceiptRow.charge_id, ReceiptRow.party)):
        receivers[charge_id].append(party)
    sums: dict[tuple[int, str], Spend] = defaultdict(Spend)
    columns = ChargeRow.id, ChargeRow.budget_id, ChargeRow.groups, EntryRow.block, EntryRow.curve
    entries = select(*columns).join(EntryRow).order_by(EntryRow.id)
    for charge_id, budget_id, groups, block, curve in session.execute(entries):
        for party in (budgets.OWN, *receivers.get(charge_id, ())):
            costs = ((each, curve) for each in blocks_of(block, groups))
            sums[budget_id, party] = sums[budget_id, party].plus(costs)
    for budget in budgets.every(session):
        summed = {party for budget_id, party in sums if budget_id == budget.id}
        for party in sorted(summed | {total.party for total in budget.totals}):
            true, kept = sums[budget.id, party].by_block, budgets.spend_of(budget, party).by_block
            if true.keys() != kept.keys() or not all(_same(true[b], kept[b]) for b in true):
                whose = f' for "{party}"' if party else ""
                yield f'The total of the budget "{budget.name}"{whose} is not its entries\' sum.'


def _same(one: Curve, other: Curve) -> bool:
    """A party's total is added up in the order of receipt, which rounds otherwise."""
    pairs = zip((one.delta, *one.costs), (other.delta, *other.costs), strict=True)
    return all(math.isclose(a, b, rel_tol=1e-10) for a, b in pairs)
