"""Charges to a budget that renews: each makes a group of the people whom nothing has read yet.

A group is made whether or not anyone is new, and is padded to a size that only a noised count
decides, so the stored groups say nothing exact about the data.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy.orm import Session

from dpops.accounting.mechanisms import Gaussian
from dpops.cycle.allocation import CyclePlan, plan_count
from dpops.data import pseudonyms
from dpops.data.person_filter import PersonFilter
from dpops.data.pseudonyms import Pseudonyms
from dpops.errors import LedgerUnavailable
from dpops.ledger import charges, people
from dpops.ledger.stored_results import Estimate
from dpops.ledger.tables import BudgetRow, CountRow, GroupRow
from dpops.measure import estimates
from dpops.noise.histogram import HistogramQuota
from dpops.operations.plan_report import fewest_people
from dpops.project.project import Project

# The noise never passes 9.3 standard deviations, so this margin always has room for everyone.
_MARGIN = 10


@dataclass(frozen=True)
class Newcomers:
    """The people whom a charge is the first to read, and the noised count that it paid for."""

    people: Pseudonyms
    count: float
    noise: float

    def padded(self) -> bytes:
        return pseudonyms.padded(self.people, math.ceil(self.count + _MARGIN * self.noise))


@dataclass(frozen=True)
class PeopleInData:
    """Who is in a project's files, and the project's fingerprint from before they were read."""

    people: Pseudonyms
    fingerprint: str


@dataclass(frozen=True)
class EligibleGroups:
    """Whom the next charge will read: the groups that have room for it, and whoever is new."""

    groups: tuple[str, ...]
    groups_known: int
    person_filter: PersonFilter

    @classmethod
    def from_groups(
        cls, session: Session, project: Project, budget: BudgetRow, groups: Sequence[GroupRow]
    ) -> "EligibleGroups":
        names = tuple(group.name for group in groups)
        return cls(
            names, len(budget.groups), PersonFilter.from_budget(session, project, budget, names)
        )

    def enrol(self, budget: BudgetRow, newcomers: Newcomers) -> list[str]:
        """Make the new group, and give the names of all that the charge reads, that one last."""
        if len(budget.groups) != self.groups_known:
            raise LedgerUnavailable(
                "Another run took in new people meanwhile. Nothing was spent; try again."
            )
        name = people.new_group_name()
        budget.groups.append(GroupRow(name=name, people=newcomers.padded(), drift_used=0))
        return [*self.groups, name]


def count_people(
    session: Session, project: Project, budget: BudgetRow, plan: CyclePlan, present: PeopleInData
) -> tuple[CountRow, list[str]]:
    """Pay for a noised count of those who have room for the cycle, and give their groups."""
    entry = plan_count(project, budget.limit)
    intake = EligibleGroups.from_groups(
        session, project, budget, people.with_room(budget, [entry, *plan.entries])
    )
    known, new = intake.person_filter.classify(present.people)
    assert isinstance(entry.mechanism, Gaussian)
    # One cell is for people who are in a group already, and one for newcomers.
    counted = HistogramQuota(entry.mechanism).histogram(new[known | new].astype(int), 2)
    groups = intake.enrol(budget, Newcomers(present.people[new], counted.counts[1], counted.noise))
    charge = charges.record(
        session,
        budget,
        [entry],
        groups=groups,
        stage="count",
        note="Count of people with room",
        **project.charge_details,
    )
    charges.claim(charge)
    row = CountRow(
        project=project.name,
        charge_id=charge.id,
        newest_group=groups[-1],
        with_room=estimates.count(counted).model_dump(),
        needed=needed(project, plan),
        fingerprint=_with_terms(present.fingerprint, project, budget),
    )
    session.add(row)
    return row, groups


def previous_count_too_low(
    session: Session, project: Project, budget: BudgetRow, plan: CyclePlan
) -> str | None:
    """Why the last count blocked, if counting the same files again would only cost more."""
    last = people.last_count(session, project.name)
    if last and last.fingerprint == _with_terms(project.fingerprint(), project, budget):
        return shortage(budget, last, needed(project, plan))
    return None


def shortage(budget: BudgetRow, count: CountRow, fewest: int) -> str | None:
    if (found := Estimate.model_validate(count.with_room)).value >= fewest:
        return None
    return (
        f'too few people in the budget "{budget.name}" have room for this cycle.\n'
        f"  About {found.value:,.0f} have ({found.low:,.0f} to {found.high:,.0f}), and it needs "
        f"{fewest:,}. Only the count was paid for.\n"
        "  Wait for new people, or lower [budget] min_people."
    )


def needed(project: Project, plan: CyclePlan) -> int:
    return project.settings.budget.min_people or fewest_people(project, plan)


def counted_these_files(count: CountRow, project: Project) -> bool:
    return count.fingerprint.partition(" ")[0] == project.fingerprint()


def _with_terms(fingerprint: str, project: Project, budget: BudgetRow) -> str:
    """The files, and all else that decides who has room."""
    return f"{fingerprint} {project.cycle_share!r} {budget.epsilon!r} {budget.drift_share!r}"
