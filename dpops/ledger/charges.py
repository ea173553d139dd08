"""Checks that charges fit a budget, and records them. Call these in one write transaction."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Required, TypedDict, Unpack

from sqlalchemy import select
from sqlalchemy.orm import Session

from dpops.accounting.calibration import calibrate
from dpops.accounting.curve import Curve
from dpops.accounting.mechanisms import DpSgd, Gaussian, Laplace, Mechanism
from dpops.accounting.rdp import price
from dpops.errors import BudgetExceeded, InputError
from dpops.ledger import budgets
from dpops.ledger.blocks import ALL_BLOCKS, Spend, blocks_of
from dpops.ledger.budgets import kept_for_drift, spend_of
from dpops.ledger.tables import BudgetRow, ChargeRow, CycleRow, EntryRow

_EVERY_GROUP_PAYS = (
    "The budget renews, and that share is its oldest group's. Later groups may have room, but this "
    "release\n  is not limited to their people, so it is charged to every group. Make such "
    "releases\n  before any group runs out of budget, or raise the limit with `dpops amend`.\n  "
)


@dataclass(frozen=True)
class Entry:
    """One mechanism of a charge, with its name and the block whose people it reads."""

    name: str
    mechanism: Mechanism
    block: str = ALL_BLOCKS


class Details(TypedDict, total=False):
    """What a charge records besides its entries. See `ChargeRow` for the fields."""

    purpose: Required[str]
    source: str | None
    key: str | None
    note: str
    cycle: CycleRow
    stage: str
    groups: Sequence[str] | None
    joint: str | None


def cost_of(entries: Iterable[Entry]) -> Spend:
    """Return what these entries would cost, by block."""
    return Spend().plus((entry.block, price(entry.mechanism)) for entry in entries)


def costs_of(charges: Iterable[ChargeRow]) -> Iterator[tuple[str, Curve]]:
    """Yield (block, curve) for each stored entry and each block that it is charged to."""
    for charge in charges:
        yield from ((b, e.curve) for e in charge.entries for b in blocks_of(e.block, charge.groups))


def paid_for(charges: Iterable[ChargeRow]) -> Spend:
    """Return the total that these recorded charges cost, by block."""
    return Spend().plus(costs_of(charges))


def admit(
    budget: BudgetRow,
    entries: Sequence[Entry],
    what: str = "charge",
    groups: Sequence[str] | None = None,
) -> Spend:
    """Return the budget's spend with these entries added, or raise `BudgetExceeded`.

    Nothing is recorded. `what` names the charge in the error message.
    """
    before, limit = spend_of(budget), budget.limit
    after = before.plus(
        (block, price(e.mechanism)) for e in entries for block in blocks_of(e.block, groups)
    )
    if after.within(limit):
        return after
    used, needed = before.used(limit), cost_of(entries)
    cause = (
        f"limit ε = {budget.epsilon:g} (δ = {budget.delta:g}), {percent(used)} used; "
        f"this {what} needs {percent(needed.used(limit))}.\n  "
    )
    if not before.within(limit):
        cause += f"The budget is overdrawn: {budgets.status(budget).excess}."
    elif after.used(limit) <= 1:
        cause = (
            f"It needs δ = {needed.delta:g}. The budget set {budget.delta_aside:g} aside for "
            f"approximate DP, and {before.delta:g} of that is spent.\n  Charge it as its actual "
            "mechanism, such as a Gaussian or zCDP, which needs no δ set aside."
        )
    else:
        if budget.renews and groups is None and budget.groups:
            cause += _EVERY_GROUP_PAYS
        cause += _what_would_fit(budget, entries, 1 - used)
    raise BudgetExceeded(f'budget "{budget.name}" cannot pay for this {what}.\n  {cause}')


def admit_cycle(
    budget: BudgetRow,
    entries: Sequence[Entry],
    what: str = "cycle",
    groups: Sequence[str] | None = None,
) -> None:
    """Check a cycle as `admit` does, and also that it leaves the reserve for drift checks."""
    before, after = spend_of(budget), admit(budget, entries, what, groups)
    if groups:
        before, after = before.of_group(groups[-1]), after.of_group(groups[-1])
    if (kept := kept_for_drift(budget)) and after.used(budget.limit) + kept > 1:
        raise BudgetExceeded(
            f'budget "{budget.name}" cannot pay for this {what}.\n'
            f"  {percent(before.used(budget.limit))} is used and {percent(kept)} is kept for drift "
            f"checks; this {what} needs {percent(cost_of(entries).used(budget.limit))}.\n"
            "  To give that to cycles, lower [drift] share and run `dpops init`."
        )


def record(
    session: Session,
    budget: BudgetRow,
    entries: Sequence[Entry],
    *,
    happened: bool = False,
    **details: Unpack[Details],
) -> ChargeRow:
    """Check that a charge is allowed and fits, then add it to the ledger.

    The checks are skipped for a release that has already `happened`.
    """
    if not happened:
        budgets.check_purpose(budget, details["purpose"])
        admit(budget, entries, groups=details.get("groups"))
    charge = ChargeRow(budget=budget, entries=entry_rows(entries), happened=happened, **details)
    insert(session, charge)
    return charge


def entry_rows(entries: Iterable[Entry]) -> list[EntryRow]:
    return [
        EntryRow(name=e.name, block=e.block, mechanism=e.mechanism, curve=price(e.mechanism))
        for e in entries
    ]


def insert(session: Session, charge: ChargeRow) -> None:
    """Add a charge to the history and the running totals, without checking that it fits."""
    session.add(charge)
    budgets.add_to_total(charge.budget, costs_of([charge]))
    session.flush()


def with_key(session: Session, budget: BudgetRow, key: str | None) -> ChargeRow | None:
    query = select(ChargeRow).filter_by(budget_id=budget.id, key=key)
    return session.scalar(query) if key else None


def with_key_prefix(session: Session, budget: BudgetRow, prefix: str) -> list[ChargeRow]:
    """The budget's charges whose keys start with this text."""
    query = select(ChargeRow).filter_by(budget_id=budget.id).order_by(ChargeRow.id)
    return list(session.scalars(query.where(ChargeRow.key.startswith(prefix, autoescape=True))))


def jointly(charge: ChargeRow) -> list[ChargeRow]:
    """Return all the charges, one for each budget, that paid for this charge's result."""
    session = Session.object_session(charge)
    if charge.joint is None or session is None:
        return [charge]
    query = select(ChargeRow).filter_by(joint=charge.joint).order_by(ChargeRow.id)
    return list(session.scalars(query))


def lineage_charges(session: Session, lineage: Sequence[int]) -> list[ChargeRow]:
    """A model's charges, with those that other budgets paid for the same results."""
    own = session.scalars(select(ChargeRow).where(ChargeRow.id.in_(lineage)).order_by(ChargeRow.id))
    return list(dict.fromkeys(part for charge in own for part in jointly(charge)))


def by_budget(charges: Iterable[ChargeRow]) -> dict[BudgetRow, list[ChargeRow]]:
    """Group charges by budget, dropping duplicates."""
    accounts: dict[BudgetRow, list[ChargeRow]] = {}
    for charge in dict.fromkeys(charges):
        accounts.setdefault(charge.budget, []).append(charge)
    return accounts


def percent(share: float) -> str:
    return f"{100 * share:.4g}%" if share < 10 else f"{100 * share:,.0f}%"


def _what_would_fit(budget: BudgetRow, entries: Sequence[Entry], left: float) -> str:
    """Return advice for a refused charge, given the share of the budget that is `left`."""
    if left < 1e-4:
        return "That group has no room left." if budget.renews else "The budget is exhausted."
    if len(entries) > 1:
        return f"With cycles = {math.ceil(1 / left)} a smaller, noisier cycle would fit."
    if not isinstance(mechanism := entries[0].mechanism, DpSgd | Gaussian | Laplace):
        return f"A release that needs up to {percent(left)} would fit."
    try:
        noise = calibrate(mechanism, budget.limit, left).noise_multiplier
    except InputError:
        return "No amount of noise would fit."
    last_digit = 10 ** (math.floor(math.log10(noise)) - 2)
    return (
        f"A noise multiplier of {math.ceil(noise / last_digit) * last_digit:g} or more would fit."
    )
