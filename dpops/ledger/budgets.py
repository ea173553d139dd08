"""Budgets, their blocks, and how much of them is gone."""

import math
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from dpops.accounting.curve import Curve
from dpops.accounting.filter import Filter
from dpops.errors import InputError
from dpops.ledger.tables import BudgetRow

TRAIN, HOLDOUT, ALL_BLOCKS = "train", "holdout", "all"
HOLDOUT_SHARE = 0.2


@dataclass(frozen=True)
class Spend:
    """Curves by block. What is charged to all blocks counts in each, future ones included."""

    by_block: Mapping[str, Curve]

    def plus(self, costs: Iterable[tuple[str, Curve]]) -> "Spend":
        totals = dict(self.by_block)
        for block, curve in costs:
            totals[block] = totals.get(block, Curve()) + curve
        return Spend(totals)

    def of(self, block: str) -> Curve:
        """All that was spent on a person in this block."""
        shared = self.by_block.get(ALL_BLOCKS, Curve())
        return shared if block == ALL_BLOCKS else shared + self.by_block.get(block, Curve())

    def used(self, limit: Filter) -> float:
        return max((limit.share(self.of(block)) for block in self.by_block), default=0.0)

    def within(self, limit: Filter) -> bool:
        return all(limit.admits(self.of(block)) for block in self.by_block)

    def epsilon(self, delta: float) -> float:
        return max((self.of(block).epsilon(delta) for block in self.by_block), default=0.0)


@dataclass(frozen=True)
class BudgetStatus:
    """`epsilon_limit` is the guarantee, and `used` alone decides whether a charge fits.

    `epsilon_spent` is what an accountant would print had the schedule been fixed in advance.
    `cycles_left` is None for a budget that was given no typical run.
    """

    name: str
    unit: str
    epsilon_limit: float
    delta: float
    epsilon_spent: float
    used: float
    cycles_left: int | None
    overdrawn: bool


def spend_of(budget: BudgetRow) -> Spend:
    return Spend({total.block: total.curve for total in budget.totals})


def kept_for_drift(budget: BudgetRow) -> float:
    """The share of the room that is set aside for drift checks and not yet spent."""
    return max(0.0, budget.drift_share - budget.drift_used)


def cycles_left(used: float, cycle_share: float, drift_share: float, drift_used: float) -> int:
    """`cycle_share` is a cycle's part of what is not set aside for drift checks."""
    free = 1 - used - max(0.0, drift_share - drift_used)
    return _times(cycle_share * (1 - drift_share), free)


def checks_left(budget: BudgetRow, check_share: float) -> int:
    free = 1 - spend_of(budget).used(budget.limit)
    return _times(check_share, min(free, kept_for_drift(budget)))


def _times(share: float, free: float) -> int:
    return max(0, math.floor(free / share + 1e-10))


def status(budget: BudgetRow, cycle_share: float | None = None) -> BudgetStatus:
    spend, share = spend_of(budget), cycle_share or budget.cycle_share
    used = spend.used(budget.limit)
    return BudgetStatus(
        name=budget.name,
        unit=budget.unit,
        epsilon_limit=budget.epsilon,
        delta=budget.delta,
        epsilon_spent=spend.epsilon(budget.delta),
        used=used,
        cycles_left=cycles_left(used, share, budget.drift_share, budget.drift_used)
        if share
        else None,
        overdrawn=not spend.within(budget.limit),
    )


def every(session: Session) -> list[BudgetRow]:
    return list(session.scalars(select(BudgetRow).order_by(BudgetRow.name)))


def find(session: Session, name: str) -> BudgetRow | None:
    return session.scalar(select(BudgetRow).where(BudgetRow.name == name))


def get(session: Session, name: str) -> BudgetRow:
    if budget := find(session, name):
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
) -> BudgetRow:
    if find(session, name):
        raise InputError(f'The budget "{name}" exists already, and its limit cannot be changed.')
    budget = BudgetRow(
        name=name,
        epsilon=limit.epsilon,
        delta=limit.delta,
        renyi_order=limit.order,
        unit=unit,
        ids=ids,
        salt=secrets.token_hex(16),
        holdout_share=HOLDOUT_SHARE,
        rationale=rationale,
        cycle_share=cycle_share,
    )
    session.add(budget)
    session.flush()
    return budget
