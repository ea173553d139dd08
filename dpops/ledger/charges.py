"""Admitting charges and claiming them. Call these inside one write transaction."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from dpops.accounting.calibration import calibrate
from dpops.accounting.mechanisms import Mechanism
from dpops.accounting.prices import price
from dpops.errors import BudgetExceeded, InputError
from dpops.ledger.budgets import ALL_BLOCKS, Spend, kept_for_drift, spend_of
from dpops.ledger.tables import BudgetRow, ChargeRow, ClaimRow, CycleRow, EntryRow, TotalRow


@dataclass(frozen=True)
class Entry:
    """A mechanism, what it is for, and the block whose people it reads."""

    name: str
    mechanism: Mechanism
    block: str = ALL_BLOCKS


def cost_of(entries: Iterable[Entry]) -> Spend:
    return Spend({}).plus((entry.block, price(entry.mechanism)) for entry in entries)


def paid_for(charges: Iterable[ChargeRow]) -> Spend:
    """The stored cost of these charges together."""
    return Spend({}).plus((e.block, e.curve) for charge in charges for e in charge.entries)


def admit(budget: BudgetRow, entries: Sequence[Entry], what: str = "charge") -> Spend:
    """The budget's spend with these entries added, if that is within its limit."""
    before = spend_of(budget)
    after = before.plus((entry.block, price(entry.mechanism)) for entry in entries)
    if after.within(budget.limit):
        return after
    used, needed = before.used(budget.limit), cost_of(entries).used(budget.limit)
    raise BudgetExceeded(
        f'budget "{budget.name}" cannot pay for this {what}.\n'
        f"  limit ε = {budget.epsilon:g} (δ = {budget.delta:g}), {_percent(used)} used; "
        f"this {what} needs {_percent(needed)}.\n"
        f"  {_what_would_fit(budget, entries, 1 - used)}"
    )


def admit_cycle(budget: BudgetRow, entries: Sequence[Entry], what: str = "cycle") -> None:
    """A cycle must also leave what is set aside for drift checks."""
    after, kept = admit(budget, entries, what).used(budget.limit), kept_for_drift(budget)
    if kept and after + kept > 1:
        used = spend_of(budget).used(budget.limit)
        raise BudgetExceeded(
            f'budget "{budget.name}" cannot pay for this {what}.\n'
            f"  {_percent(used)} is used and {_percent(kept)} is kept for drift checks; this "
            f"{what} needs {_percent(cost_of(entries).used(budget.limit))}.\n"
            "  To give that to cycles, lower [drift] share and run `dpops init`."
        )


def record(
    session: Session,
    budget: BudgetRow,
    entries: Sequence[Entry],
    *,
    purpose: str,
    key: str | None = None,
    cycle: CycleRow | None = None,
    stage: str | None = None,
) -> ChargeRow:
    after = admit(budget, entries)
    totals = {total.block: total for total in budget.totals}
    for block, curve in after.by_block.items():
        if block in totals:
            totals[block].curve = curve
        else:
            budget.totals.append(TotalRow(block=block, curve=curve))
    rows = [
        EntryRow(name=e.name, block=e.block, mechanism=e.mechanism, curve=price(e.mechanism))
        for e in entries
    ]
    charge = ChargeRow(
        budget=budget, key=key, purpose=purpose, cycle=cycle, stage=stage, entries=rows
    )
    session.add(charge)
    session.flush()
    return charge


def with_key(session: Session, budget: BudgetRow, key: str) -> ChargeRow | None:
    return session.scalar(select(ChargeRow).filter_by(budget_id=budget.id, key=key))


def claim(charge: ChargeRow) -> bool:
    """Use the charge up. False means that it has given its result already."""
    if charge.claim:
        return False
    charge.claim = ClaimRow()
    return True


def _percent(share: float) -> str:
    return f"{100 * share:.4g}%" if share < 10 else f"{100 * share:,.0f}%"


def _what_would_fit(budget: BudgetRow, entries: Sequence[Entry], left: float) -> str:
    if left < 1e-4:
        return "The budget is exhausted."
    if len(entries) > 1:
        return f"With cycles = {math.ceil(1 / left)} a smaller, noisier cycle would fit."
    try:
        noise = calibrate(entries[0].mechanism, budget.limit, left).noise_multiplier  # type: ignore[type-var]
    except InputError:
        return "No amount of noise would fit."
    last_digit = 10 ** (math.floor(math.log10(noise)) - 2)
    return (
        f"A noise multiplier of {math.ceil(noise / last_digit) * last_digit:g} or more would fit."
    )


def keyed(session: Session, budget: BudgetRow, prefix: str) -> list[ChargeRow]:
    """The budget's charges whose keys start with this text."""
    query = select(ChargeRow).filter_by(budget_id=budget.id).order_by(ChargeRow.id)
    return list(session.scalars(query.where(ChargeRow.key.startswith(prefix, autoescape=True))))
