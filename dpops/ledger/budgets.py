"""Budgets, their terms, and how much of them is gone."""

import math
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from dpops import arguments
from dpops.accounting.curve import Curve
from dpops.accounting.filter import MAX_ASIDE, MAX_DELTA, MAX_EPSILON, Filter
from dpops.errors import Blocked, InputError
from dpops.ledger.blocks import Spend
from dpops.ledger.tables import AmendmentRow, BudgetRow, GroupRow, TotalRow

HOLDOUT_SHARE = 0.2
# The party of a budget's own total.
OWN = ""
# In a budget that renews, the share of each person's room that is for counting who has room.
FOR_COUNTS = 0.04


@dataclass(frozen=True)
class BudgetStatus:
    """`epsilon_limit` is the guarantee, and `used` alone decides whether a charge fits.

    `epsilon_spent` is what an accountant would print had the schedule been fixed in advance.
    `cycles_left` is None for a budget that was given no typical run. If the budget `renews`, it
    counts the cycles that a newcomer can be in, while the other figures are the worst block's.
    """

    name: str
    unit: str
    epsilon_limit: float
    delta: float
    epsilon_spent: float
    used: float
    cycles_left: int | None
    overdrawn: bool
    delta_aside: float
    delta_aside_spent: float
    renews: bool

    @property
    def excess(self) -> str:
        """In what way an overdrawn budget is past its limit."""
        if self.used > 1:
            return f"{self.used:.1%} used"
        return f"δ = {self.delta_aside_spent:g} spent, with {self.delta_aside:g} set aside"


def spend_of(budget: BudgetRow, party: str = OWN) -> Spend:
    return Spend({total.block: total.curve for total in budget.totals if total.party == party})


def add_to_total(budget: BudgetRow, costs: Iterable[tuple[str, Curve]], party: str = OWN) -> None:
    totals = {total.block: total for total in budget.totals if total.party == party}
    for block, curve in spend_of(budget, party).plus(costs).by_block.items():
        if block in totals:
            totals[block].curve = curve
        else:
            budget.totals.append(TotalRow(party=party, block=block, curve=curve))


def used_by_next(budget: BudgetRow) -> float:
    """The share that is gone for the people whom the next cycle depends on."""
    spend = spend_of(budget)
    return (spend.of_group(None) if budget.renews else spend).used(budget.limit)


def for_cycles(drift_share: float, renews: bool) -> float:
    """The share of the room that is set aside for nothing else."""
    return 1 - drift_share - FOR_COUNTS * renews


def kept_for_drift(budget: BudgetRow) -> float:
    """The share of the room that is set aside for drift checks and not yet spent."""
    return max(0.0, budget.drift_share - budget.drift_used)


def cycles_left(used: float, cycle_share: float, for_cycles: float, drift_used: float) -> int:
    """`cycle_share` is a cycle's part of `for_cycles`."""
    return _times(cycle_share * for_cycles, min(1.0, for_cycles + drift_used) - used)


def checks_left(budget: BudgetRow, check_share: float) -> int:
    return _times(check_share, min(1 - used_by_next(budget), kept_for_drift(budget)))


def _times(share: float, free: float) -> int:
    return max(0, math.floor(free / share + 1e-10))


def status(budget: BudgetRow, cycle_share: float | None = None) -> BudgetStatus:
    spend, share, left = spend_of(budget), cycle_share or budget.cycle_share, None
    overdrawn = not spend.within(budget.limit)
    if share:
        room = for_cycles(budget.drift_share, budget.renews)
        left = 0 if overdrawn else cycles_left(used_by_next(budget), share, room, budget.drift_used)
    return BudgetStatus(
        name=budget.name,
        unit=budget.unit,
        epsilon_limit=budget.epsilon,
        delta=budget.delta,
        epsilon_spent=spend.epsilon(budget.delta),
        used=spend.used(budget.limit),
        cycles_left=left,
        overdrawn=overdrawn,
        delta_aside=budget.delta_aside,
        delta_aside_spent=spend.delta,
        renews=budget.renews,
    )


def every(session: Session) -> list[BudgetRow]:
    return list(session.scalars(select(BudgetRow).order_by(BudgetRow.name)))


def find(session: Session, name: str) -> BudgetRow | None:
    return session.scalar(select(BudgetRow).where(BudgetRow.name == name))


def get(session: Session, name: str) -> BudgetRow:
    if budget := find(session, name := arguments.text("A budget's name", name)):
        return budget
    names = ", ".join(f'"{other.name}"' for other in every(session)) or "none"
    raise InputError(f'The ledger has no budget "{name}". Its budgets: {names}.')


def create(
    session: Session,
    name: str,
    limit: Filter,
    *,
    unit: str,
    ids: str | None,
    rationale: str,
    cycle_share: float | None,
    purposes: Sequence[str] | None = None,
    renews: bool = False,
) -> BudgetRow:
    if find(session, name):
        raise InputError(f'The budget "{name}" exists already, and its limit cannot be changed so.')
    budget = BudgetRow(
        name=name,
        first_epsilon=limit.epsilon,
        first_delta=limit.delta,
        first_delta_aside=limit.delta_aside,
        renyi_order=limit.order,
        unit=unit,
        ids=ids,
        salt=secrets.token_hex(16),
        holdout_share=HOLDOUT_SHARE,
        rationale=rationale,
        cycle_share=cycle_share,
        first_purposes=_listed(purposes),
        renews=renews,
        amendments=[],
        totals=[],
    )
    session.add(budget)
    session.flush()
    return budget


def amend(
    budget: BudgetRow,
    *,
    name: str,
    reason: str,
    epsilon: float | None,
    delta: float | None,
    purposes: Sequence[str] | None,
) -> None:
    """Raise the limit or list other purposes. The filter's order stays."""
    name, reason = arguments.text("name", name), arguments.text("reason", reason, 10_000)
    if epsilon is None and delta is None and purposes is None:
        raise InputError("Give a higher epsilon or delta, or a new list of purposes.")
    if epsilon is not None:
        epsilon = arguments.number("epsilon", epsilon, 0, MAX_EPSILON)
        if epsilon <= budget.epsilon:
            raise InputError(f"The limit is ε = {budget.epsilon:g}, and can only be raised.")
    if delta is not None:
        most = min(MAX_DELTA, (budget.first_delta - budget.first_delta_aside) / (1 - MAX_ASIDE))
        delta = arguments.number("delta", delta, 0, most)
        if delta <= budget.delta:
            raise InputError(f"The limit has δ = {budget.delta:g}, and can only be raised.")
    budget.amendments.append(
        AmendmentRow(
            name=name, reason=reason, epsilon=epsilon, delta=delta, purposes=_listed(purposes)
        )
    )


def record_rationale(budget: BudgetRow, rationale: str, name: str) -> bool:
    """Put the reason for the limit on record, and say whether it was new."""
    if new := plain(rationale) not in ("", plain(budget.latest_rationale)):
        budget.amendments.append(AmendmentRow(name=name, reason=rationale.strip()))
    return new


def allows(purposes: Sequence[str] | None, purpose: str) -> bool:
    return purposes is None or plain(purpose) in map(plain, purposes)


def check_purpose(budget: BudgetRow, purpose: str) -> None:
    if not allows(budget.purposes, purpose):
        listed = "".join(f'\n  - "{allowed}"' for allowed in budget.purposes or ())
        raise Blocked(f'budget "{budget.name}" is not for "{purpose}". Its purposes are:{listed}')


def plain(text: str) -> str:
    """Purposes, units and parties compare without regard to letter case or spacing."""
    return " ".join(text.split()).casefold()


def _listed(purposes: Sequence[str] | None) -> list[str] | None:
    if purposes is None:
        return None
    if not isinstance(purposes, list | tuple) or not purposes:
        raise InputError("purposes must be a list of one or more texts.")
    return [arguments.text("A purpose", purpose, 10_000) for purpose in purposes]


def use_drift_share(budget: BudgetRow, groups: Sequence[str] | None, share: float) -> None:
    """Take a check's share from what these groups, or else the whole budget, have set aside."""
    payers: list[BudgetRow | GroupRow] = [g for g in budget.groups if g.name in (groups or ())]
    for payer in payers or [budget]:
        payer.drift_used += share
