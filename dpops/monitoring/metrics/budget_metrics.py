"""The metrics of every budget, computed from its running totals and first and latest charges."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from sqlalchemy import ScalarSelect, or_, select
from sqlalchemy.orm import Session, aliased

from dpops.accounting.curve import Curve
from dpops.ledger import budgets, probes
from dpops.ledger.blocks import Spend
from dpops.ledger.tables import BudgetRow, ChargeRow, EntryRow
from dpops.monitoring.metrics.names import Sample
from dpops.project.project import Project


@dataclass(frozen=True)
class _Span:
    """The times of a budget's first and latest charges, and the cost of its first payment.

    The first payment is a whole cycle, or one charge made outside any cycle.
    """

    start: float
    end: float
    first_cost: Spend


def samples(session: Session, project: Project) -> Iterator[Sample]:
    spans, unsettled = _spans(session), probes.unsettled(session)
    for budget in budgets.every(session):
        span = spans.get(budget.id)
        own = budget.name == project.settings.budget.name
        share = project.cycle_share if own else budget.cycle_share
        status = budgets.status(budget, share, unsettled)
        figures = {
            "budget_epsilon_limit": status.epsilon_limit,
            "budget_delta": status.delta,
            "budget_epsilon_spent": status.epsilon_spent,
            "budget_used_ratio": status.used,
            "budget_cycle_ratio": share
            and share * budgets.for_cycles(budget.drift_share, budget.renews),
            "budget_cycles_left": status.cycles_left,
            "budget_overdrawn": status.overdrawn,
            "budget_renews": status.renews,
            "budget_newcomer_used_ratio": budgets.used_by_next(budget) if status.renews else None,
            "budget_exhaustion_timestamp_seconds": _exhaustion(budget, status, span),
        }
        labels = {"budget": status.name}
        yield from ((name, labels, value) for name, value in figures.items() if value is not None)


def _exhaustion(
    budget: BudgetRow, status: budgets.BudgetStatus, span: _Span | None
) -> float | None:
    """Estimate the Unix time at which the budget runs out, at the rate of spending so far.

    The rate leaves out the first payment, which only marks the start of the period. So a budget for
    n monthly cycles runs out n − 1 months after the first.
    """
    if span is None:
        return None
    if status.renews:
        # Its oldest groups run out by design, which does not stop the next cycle.
        return span.end if status.cycles_left == 0 else None
    spent_since = status.used - span.first_cost.used(budget.limit)
    if spent_since < 1e-12:
        return None
    if status.overdrawn:
        return span.end
    return span.end + max(0, 1 - status.used) / spent_since * (span.end - span.start)


def _spans(session: Session) -> dict[int, _Span]:
    first, last = aliased(ChargeRow), aliased(ChargeRow)
    ends = (
        select(BudgetRow.id, first.at, last.at)
        .select_from(BudgetRow)
        .join(first, first.id == _end_charge(latest=False))
        .join(last, last.id == _end_charge(latest=True))
    )
    opening = (
        select(BudgetRow.id, EntryRow.block, EntryRow.curve)
        .select_from(BudgetRow)
        .join(first, first.id == _end_charge(latest=False))
        .join(ChargeRow, or_(ChargeRow.id == first.id, ChargeRow.cycle_id == first.cycle_id))
        .join(EntryRow, EntryRow.charge_id == ChargeRow.id)
    )
    costs: dict[int, list[tuple[str, Curve]]] = defaultdict(list)
    for budget_id, block, curve in session.execute(opening):
        costs[budget_id].append((block, curve))
    return {
        budget_id: _Span(start.timestamp(), end.timestamp(), Spend({}).plus(costs[budget_id]))
        for budget_id, start, end in session.execute(ends)
    }


def _end_charge(*, latest: bool) -> ScalarSelect[int]:
    """Build a subquery for a budget's first or latest charge.

    It is one look-up in the index on budget and time, however long the history is.
    """
    charge = aliased(ChargeRow)
    order = (charge.at.desc(), charge.id.desc()) if latest else (charge.at, charge.id)
    query = select(charge.id).where(charge.budget_id == BudgetRow.id).order_by(*order)
    return query.limit(1).correlate(BudgetRow).scalar_subquery()
