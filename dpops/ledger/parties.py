"""Parties (recipients of releases): their allowances, and what each has received."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from dpops import arguments
from dpops.accounting.curve import Curve
from dpops.accounting.filter import MIN_EPSILON, Filter, best_filter
from dpops.accounting.rdp import pure_epsilon
from dpops.errors import Blocked, BudgetExceeded, InputError
from dpops.ledger import budgets, charges
from dpops.ledger.blocks import Spend
from dpops.ledger.tables import AllowanceRow, BudgetRow, ChargeRow, EntryRow, ModelRow, ReceiptRow

# Three releases at ε = 0.1 add up to just over 0.3 in floating point.
_ROUNDING = 1 + 1e-12


@dataclass(frozen=True)
class Received:
    """The privacy loss of some results, both as Rényi curves and as a sum of pure ε's.

    The results fit an allowance if either bound does. This is sound even if each release is chosen
    after seeing the others: while all are pure DP and their ε's sum to at most the allowance, the
    loss cannot exceed it. Those histories therefore use none of the δ that the Rényi filter may use
    on the rest.
    """

    spend: Spend
    # Infinite as soon as one result is not pure DP. It ignores blocks, which can only raise it.
    pure: float = 0.0

    def plus(self, paid: Iterable[ChargeRow]) -> "Received":
        paid = list(paid)
        pure = math.fsum(pure_epsilon(e.mechanism) for charge in paid for e in charge.entries)
        return self + Received(charges.paid_for(paid), pure)

    def __add__(self, other: "Received") -> "Received":
        return Received(self.spend.plus(other.spend.by_block.items()), self.pure + other.pure)

    def used(self, limit: Filter) -> float:
        return min(self.spend.used(limit), self.pure / limit.epsilon)

    def within(self, limit: Filter) -> bool:
        return self.spend.within(limit) or self.pure <= limit.epsilon * _ROUNDING

    def epsilon(self, delta: float) -> float:
        return min(self.spend.epsilon(delta), self.pure)


NOTHING = Received(Spend())


def received(budget: BudgetRow, party: str) -> Received:
    """All that the party has received from the budget."""
    session = Session.object_session(budget)
    assert session
    query = select(EntryRow.mechanism).join(ChargeRow).filter_by(budget_id=budget.id)
    mechanisms = session.scalars(query.join(ReceiptRow).filter_by(party=party))
    return Received(budgets.spend_of(budget, party), math.fsum(map(pure_epsilon, mechanisms)))


def names(budget: BudgetRow) -> list[str]:
    """The parties that have an allowance or have received something, sorted."""
    known = {row.party for row in budget.allowances} | {total.party for total in budget.totals}
    return sorted(known - {budgets.OWN})


def named(budget: BudgetRow, party: str) -> str:
    """Return the party's name as first recorded, matching regardless of case and spacing."""
    party = arguments.text("A party's name", party)
    return next((n for n in names(budget) if budgets.plain(n) == budgets.plain(party)), party)


def allowance(budget: BudgetRow, party: str) -> Filter | None:
    """Return the party's allowance, if any: its latest ε, at the Rényi order of its first."""
    if not (given := [row for row in budget.allowances if row.party == party]):
        return None
    return Filter(given[-1].epsilon, budget.delta, given[0].renyi_order, budget.delta_aside)


def allow(
    budget: BudgetRow,
    party: str,
    *,
    epsilon: float,
    name: str,
    reason: str,
    order: int | None = None,
) -> None:
    """Record a new allowance for the party. See `Ledger.allow`.

    Args:
        order: The Rényi order for the party's first allowance, if the best one is known.
    """
    party, name = named(budget, party), arguments.text("name", name)
    reason = arguments.text("reason", reason, 10_000)
    epsilon = arguments.number("An allowance's epsilon", epsilon, MIN_EPSILON, budget.epsilon)
    if earlier := allowance(budget, party):
        order = earlier.order
    elif order is None:
        # The party will most likely receive more of what the budget has paid for so far.
        spent = list(budgets.spend_of(budget).by_block.values())
        typical = Curve(sum(spent, Curve()).costs) if spent else None
        order = best_filter(epsilon, budget.delta, typical, budget.delta_aside).order
    budget.allowances.append(
        AllowanceRow(party=party, epsilon=epsilon, renyi_order=order, name=name, reason=reason)
    )
    limit = allowance(budget, party)
    assert limit
    if limit.room <= 0:
        raise InputError(
            f'An allowance of ε = {epsilon:g} leaves "{party}" no room at the Rényi order {order}, '
            f"set by their first allowance. It must be above {epsilon - limit.room:.3g}."
        )
    if earlier and epsilon < earlier.epsilon and not received(budget, party).within(limit):
        raise InputError(f'"{party}" has received more than ε = {epsilon:g} allows.')


def receive(paid: Iterable[ChargeRow], party: str, *, happened: bool = False) -> None:
    """Charge the party's allowance for these charges, skipping any it has already received.

    If the release has already `happened`, it is recorded without checking the allowance.
    """
    for budget, of_budget in charges.by_budget(paid).items():
        known = named(budget, party)
        new = [c for c in of_budget if all(receipt.party != known for receipt in c.receipts)]
        if not happened:
            _admit(budget, known, new)
        budgets.add_to_total(budget, charges.costs_of(new), known)
        for charge in new:
            charge.receipts.append(ReceiptRow(party=known))


def admit(budget: BudgetRow, party: str, entries: Iterable[charges.Entry]) -> None:
    """Raise unless the party could receive the results of these entries. Nothing is recorded."""
    _admit(budget, named(budget, party), [ChargeRow(entries=charges.entry_rows(entries))])


def share(session: Session, model: ModelRow, party: str) -> None:
    """Charge a model's whole lineage to the party's allowance. See `Ledger.share`."""
    paid = charges.lineage_charges(session, model.lineage)
    for budget in {charge.budget for charge in paid}:
        if budgets.status(budget).overdrawn:
            raise Blocked(f'budget "{budget.name}" is overdrawn, so no model may be shared.')
    receive(paid, party)


def _admit(budget: BudgetRow, party: str, new: list[ChargeRow]) -> None:
    if (limit := allowance(budget, party)) is None:
        raise InputError(
            f'"{party}" has no allowance in the budget "{budget.name}". `dpops allow` gives one.'
        )
    # The running total settles most cases without reading the party's history.
    if not new or budgets.spend_of(budget, party).plus(charges.costs_of(new)).within(limit):
        return
    before = received(budget, party)
    if not (after := before.plus(new)).within(limit):
        needed = after.used(limit) - before.used(limit)
        raise BudgetExceeded(
            f'the allowance of "{party}" in the budget "{budget.name}" cannot pay for this.\n'
            f"  allowance ε = {limit.epsilon:g} (δ = {limit.delta:g}), "
            f"{charges.percent(before.used(limit))} used; this needs another "
            f"{charges.percent(needed)}."
        )
