"""Creates, finds and amends budgets, and computes how much of each is spent."""

import math
import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from dpops import arguments
from dpops.accounting.curve import Curve
from dpops.accounting.filter import MAX_ASIDE, MAX_DELTA, MAX_EPSILON, Filter
from dpops.errors import Blocked, InputError
from dpops.ledger import probes
from dpops.ledger.blocks import Spend
from dpops.ledger.tables import AmendmentRow, BudgetRow, GroupRow, TotalRow

HOLDOUT_SHARE = 0.2
# The `party` value of the rows that hold a budget's own totals.
OWN = ""
# In a budget that renews, the share reserved for noised counts of people with budget left.
FOR_COUNTS = 0.04


@dataclass(frozen=True)
class BudgetStatus:
    """A budget's limit and how much of it is spent.

    If the budget renews, `cycles_left` is for a new person, and the other figures are for the block
    that has spent the most.

    Attributes:
        name: The budget's name.
        unit: What it protects, such as "person" or "row".
        epsilon_limit: The ε that is guaranteed.
        delta: The δ that is guaranteed.
        epsilon_spent: The ε that an accountant would report if the charges had been fixed in
            advance.
        used: The fraction of the budget that is spent. This, not `epsilon_spent`, decides whether a
            charge fits.
        cycles_left: How many more typical runs fit, or None if no typical run was given.
        overdrawn: Whether the spend exceeds the limit.
        delta_aside: The part of `delta` that is reserved for approximate-DP releases.
        delta_aside_spent: How much of `delta_aside` is spent.
        renews: Whether people who are new to the data start with a budget of their own.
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
        """A phrase for messages that says how an overdrawn budget exceeds its limit."""
        if self.used > 1:
            return f"{self.used:.1%} used"
        return f"δ = {self.delta_aside_spent:g} spent, with {self.delta_aside:g} set aside"


def spend_of(budget: BudgetRow, party: str = OWN) -> Spend:
    """Return the budget's running totals or, given a party, those of what it has received."""
    return Spend({total.block: total.curve for total in budget.totals if total.party == party})


def add_to_total(budget: BudgetRow, costs: Iterable[tuple[str, Curve]], party: str = OWN) -> None:
    """Add (block, curve) costs to the running totals of the budget, or of a party."""
    totals = {total.block: total for total in budget.totals if total.party == party}
    for block, curve in spend_of(budget, party).plus(costs).by_block.items():
        if block in totals:
            totals[block].curve = curve
        else:
            budget.totals.append(TotalRow(party=party, block=block, curve=curve))


def used_by_next(budget: BudgetRow) -> float:
    """Return the share used by the people who limit the next cycle.

    They are new people if the budget renews, and otherwise those who have spent the most.
    """
    spend = spend_of(budget)
    return (spend.of_group(None) if budget.renews else spend).used(budget.limit)


def for_cycles(drift_share: float, renews: bool) -> float:
    """Return the share left for cycles after the reserves for drift checks and counts."""
    return 1 - drift_share - FOR_COUNTS * renews


def kept_for_drift(budget: BudgetRow) -> float:
    """Return the share that is reserved for drift checks and not yet spent."""
    return max(0.0, budget.drift_share - budget.drift_used)


def cycles_left(used: float, cycle_share: float, for_cycles: float, drift_used: float) -> int:
    """Return how many more cycles fit, if each costs `cycle_share` of the share `for_cycles`."""
    return _how_many_fit(cycle_share * for_cycles, min(1.0, for_cycles + drift_used) - used)


def checks_left(budget: BudgetRow, check_share: float) -> int:
    """Return how many more drift checks fit, if each costs `check_share`."""
    return _how_many_fit(check_share, min(1 - used_by_next(budget), kept_for_drift(budget)))


def _how_many_fit(share: float, free: float) -> int:
    return max(0, math.floor(free / share + 1e-10))


def used_before_probes(budget: BudgetRow, unsettled: Mapping[int, float] | None = None) -> float:
    """Return `used_by_next` less refused probes, which come out of the next cycle's own share.

    `unsettled` is the result of `probes.unsettled`, if the caller has it for many budgets at once.
    """
    if budget.renews:
        return used_by_next(budget)
    if unsettled is None:
        session = Session.object_session(budget)
        unsettled = probes.unsettled(session, budget) if session else {}
    return used_by_next(budget) - unsettled.get(budget.id, 0.0)


def status(
    budget: BudgetRow,
    cycle_share: float | None = None,
    unsettled: Mapping[int, float] | None = None,
) -> BudgetStatus:
    """Return the budget's status. `cycle_share` overrides the stored share of one cycle."""
    spend, share, left = spend_of(budget), cycle_share or budget.cycle_share, None
    overdrawn = not spend.within(budget.limit)
    if share:
        room = for_cycles(budget.drift_share, budget.renews)
        used = used_before_probes(budget, unsettled)
        left = 0 if overdrawn else cycles_left(used, share, room, budget.drift_used)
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
    """Return the named budget, or raise an `InputError` that lists the existing ones."""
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
        raise InputError(f'The budget "{name}" exists already and cannot be changed this way.')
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
        first_purposes=_checked_purposes(purposes),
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
    """Raise the limit or replace the list of purposes. The filter's Rényi order is unchanged."""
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
    purposes = _checked_purposes(purposes)
    budget.amendments.append(
        AmendmentRow(name=name, reason=reason, epsilon=epsilon, delta=delta, purposes=purposes)
    )


def record_rationale(budget: BudgetRow, rationale: str, name: str) -> bool:
    """Record the reason for the limit if it has changed, and return whether it had."""
    if new := plain(rationale) not in ("", plain(budget.latest_rationale)):
        budget.amendments.append(AmendmentRow(name=name, reason=rationale.strip()))
    return new


def allows(purposes: Sequence[str] | None, purpose: str) -> bool:
    """Return whether the purpose is listed. None allows any purpose."""
    return purposes is None or plain(purpose) in map(plain, purposes)


def check_purpose(budget: BudgetRow, purpose: str) -> None:
    """Raise `Blocked` if the budget does not allow this purpose."""
    if not allows(budget.purposes, purpose):
        listed = "".join(f'\n  - "{allowed}"' for allowed in budget.purposes or ())
        raise Blocked(f'budget "{budget.name}" is not for "{purpose}". Its purposes are:{listed}')


def plain(text: str) -> str:
    """Normalise letter case and spacing, for comparing purposes, units and parties."""
    return " ".join(text.split()).casefold()


def _checked_purposes(purposes: Sequence[str] | None) -> list[str] | None:
    if purposes is None:
        return None
    if not isinstance(purposes, list | tuple) or not purposes:
        raise InputError("purposes must be a list of one or more strings.")
    return [arguments.text("A purpose", purpose, 10_000) for purpose in purposes]


def use_drift_share(budget: BudgetRow, groups: Sequence[str] | None, share: float) -> None:
    """Deduct a drift check's share from the drift reserve of these groups, or of the budget."""
    payers: list[BudgetRow | GroupRow] = [g for g in budget.groups if g.name in (groups or ())]
    for payer in payers or [budget]:
        payer.drift_used += share
