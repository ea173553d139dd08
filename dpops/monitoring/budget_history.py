"""A budget's history other than its charges: amendments, recoveries and counts of people."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from dpops.ledger import budgets, people
from dpops.ledger.stored_results import Estimate
from dpops.ledger.tables import BudgetRow, ChargeRow, CountRow, RecoveryRow


@dataclass(frozen=True)
class BudgetDecision:
    """A recorded change to a budget's limit or purposes, or to a party's allowance.

    `name` is the name that the person gave. It was not authenticated.
    """

    at: datetime
    name: str
    reason: str
    epsilon: float | None
    purposes: list[str] | None = None
    delta: float | None = None


@dataclass(frozen=True)
class Recovery:
    """One run of `dpops recover`. `charges` counts the recovered charges of all budgets."""

    at: datetime
    name: str
    reason: str
    charges: int
    new_witness: bool


@dataclass(frozen=True)
class Terms:
    """A budget's original limit and purposes, and the later changes to them.

    `groups` is safe to show. A charge creates a group whether or not anyone is new, so their number
    reveals nothing about people.
    """

    first_epsilon: float
    first_delta: float
    first_purposes: list[str] | None
    purposes: list[str] | None
    amendments: list[BudgetDecision]
    recoveries: list[Recovery]
    groups: int
    has_opt_outs: bool

    @property
    def raises(self) -> list[BudgetDecision]:
        """The amendments that raised ε or δ."""
        return [one for one in self.amendments if one.epsilon or one.delta]


@dataclass(frozen=True)
class Count:
    """The noised number of people in a project's data who had enough budget left for a cycle."""

    at: datetime
    project: str
    with_room: Estimate
    needed: int

    @classmethod
    def from_row(cls, row: CountRow) -> "Count":
        return cls(row.at, row.project, Estimate.model_validate(row.with_room), row.needed)

    @property
    def enough(self) -> bool:
        return self.with_room.value >= self.needed

    def __str__(self) -> str:
        found = self.with_room
        return (
            f"about {found.value:,.0f} people ({found.low:,.0f} to {found.high:,.0f}) had room on "
            f"{self.at:%Y-%m-%d}; a cycle needs {self.needed:,}"
        )


def of_budget(session: Session, budget: BudgetRow) -> Terms:
    """Read a budget's terms and their history from the ledger."""
    recoveries = session.scalars(select(RecoveryRow).order_by(RecoveryRow.id))
    return Terms(
        first_epsilon=budget.first_epsilon,
        first_delta=budget.first_delta,
        first_purposes=budget.first_purposes,
        purposes=budget.purposes,
        amendments=[
            BudgetDecision(row.at, row.name, row.reason, row.epsilon, row.purposes, row.delta)
            for row in budget.amendments
        ],
        recoveries=[Recovery(r.at, r.name, r.reason, r.charges, r.new_witness) for r in recoveries],
        groups=len(budget.groups),
        has_opt_outs=bool(budget.opt_outs),
    )


def last_count(session: Session, project: str) -> Count | None:
    return Count.from_row(row) if (row := people.last_count(session, project)) else None


def purpose_was_allowed(charge: ChargeRow) -> bool:
    """Return whether the budget allowed the charge's purpose when the charge was recorded.

    Later changes to the list of purposes do not affect the answer. Only a charge recorded after its
    release can fail this check, because any other would have been refused.
    """
    budget = charge.budget
    earlier = (row.purposes for row in reversed(budget.amendments) if row.at <= charge.at)
    listed = next(filter(None, earlier), budget.first_purposes)
    return not charge.happened or budgets.allows(listed, charge.purpose)
