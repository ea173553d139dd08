"""Recipients: what each may learn of a budget's people, and what each has received."""

from collections.abc import Iterable

from sqlalchemy.orm import Session

from dpops import arguments
from dpops.accounting.curve import Curve
from dpops.accounting.filter import LEAST_EPSILON, Filter, best_filter
from dpops.errors import Blocked, BudgetExceeded, InputError
from dpops.ledger import budgets, charges
from dpops.ledger.tables import AllowanceRow, BudgetRow, ChargeRow, ModelRow, ReceiptRow


def names(budget: BudgetRow) -> list[str]:
    """All who have an allowance or have received something."""
    known = {row.party for row in budget.allowances} | {total.party for total in budget.totals}
    return sorted(known - {budgets.OWN})


def named(budget: BudgetRow, party: str) -> str:
    """The party's name as the ledger first spelt it."""
    party = arguments.text("A party's name", party)
    return next((n for n in names(budget) if budgets.plain(n) == budgets.plain(party)), party)


def allowance(budget: BudgetRow, party: str) -> Filter | None:
    """The latest ε that the party was allowed, at the order that was fixed with the first."""
    if not (given := [row for row in budget.allowances if row.party == party]):
        return None
    return Filter(given[-1].epsilon, budget.delta, given[0].renyi_order, budget.delta_aside)


def allow(budget: BudgetRow, party: str, *, epsilon: float, name: str, reason: str) -> None:
    party, name = named(budget, party), arguments.text("name", name)
    reason = arguments.text("reason", reason, 10_000)
    epsilon = arguments.number("An allowance's epsilon", epsilon, LEAST_EPSILON, budget.epsilon)
    if earlier := allowance(budget, party):
        order = earlier.order
    else:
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
            f"which their first one fixed. It must be above {epsilon - limit.room:.3g}."
        )
    if earlier and epsilon < earlier.epsilon and not budgets.spend_of(budget, party).within(limit):
        raise InputError(f'"{party}" has received more than ε = {epsilon:g} allows.')


def receive(paid: Iterable[ChargeRow], party: str, *, happened: bool = False) -> None:
    """The party gets these charges' results. One that it has already costs nothing more."""
    for budget, of_budget in charges.by_budget(paid).items():
        known = named(budget, party)
        new = [c for c in of_budget if all(receipt.party != known for receipt in c.receipts)]
        if not happened:
            _admit(budget, known, new)
        budgets.add_to_total(budget, charges.costs_of(new), known)
        for charge in new:
            charge.receipts.append(ReceiptRow(party=known))


def share(session: Session, model: ModelRow, party: str) -> None:
    paid = charges.descent(session, model.lineage)
    for budget in {charge.budget for charge in paid}:
        if budgets.status(budget).overdrawn:
            raise Blocked(f'budget "{budget.name}" is overdrawn, so no model may be shared.')
    receive(paid, party)


def _admit(budget: BudgetRow, party: str, new: list[ChargeRow]) -> None:
    if (limit := allowance(budget, party)) is None:
        raise InputError(
            f'"{party}" has no allowance in the budget "{budget.name}". `dpops allow` gives one.'
        )
    before = budgets.spend_of(budget, party)
    if new and not before.plus(charges.costs_of(new)).within(limit):
        needed = charges.paid_for(new).used(limit)
        raise BudgetExceeded(
            f'the allowance of "{party}" in the budget "{budget.name}" cannot pay for this.\n'
            f"  allowance ε = {limit.epsilon:g} (δ = {limit.delta:g}), "
            f"{charges.percent(before.used(limit))} used; this needs {charges.percent(needed)}."
        )
