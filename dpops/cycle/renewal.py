"""Budgets that renew. Each charge enrols the people who have never been read in a new group.

A group is made whether or not anyone is new, and is padded to a size that only a noised count
decides, so the stored groups say nothing exact about the data.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy.orm import Session

from dpops.cycle.allocation import CyclePlan, people_needed, plan_count
from dpops.cycle.context import StageContext
from dpops.data import pseudonyms
from dpops.data.person_filter import PersonFilter
from dpops.data.pseudonyms import Pseudonyms
from dpops.errors import LedgerUnavailable
from dpops.ledger import people
from dpops.ledger.charges import Entry
from dpops.ledger.spending import record_claimed
from dpops.ledger.stored_results import Estimate
from dpops.ledger.tables import BudgetRow, CountRow
from dpops.measure import estimates
from dpops.noise.charged import ChargedNoise
from dpops.noise.histogram import Histogram

# The noise never passes 9.3 standard deviations, so this margin always has room for everyone.
_MARGIN = 10


@dataclass(frozen=True)
class EligibleGroups:
    """The groups that have room for a charge, and how many groups there were in all."""

    names: tuple[str, ...]
    groups_known: int

    @classmethod
    def for_entries(
        cls, budget: BudgetRow, entries: Sequence[Entry], drift_share: float = 0.0
    ) -> "EligibleGroups":
        with_room = people.with_room(budget, entries, drift_share)
        return cls(tuple(group.name for group in with_room), len(budget.groups))

    def enrol(self, budget: BudgetRow, newcomers: Pseudonyms, count: Histogram) -> list[str]:
        """Make a group of the newcomers, whose noised number is the last bin of `count`.

        Returns:
            The names of all the groups that the charge reads, with the new one last.
        """
        if len(budget.groups) != self.groups_known:
            raise LedgerUnavailable(
                "Another run took in new people meanwhile. Nothing was spent; try again."
            )
        size = math.ceil(count.counts[-1] + _MARGIN * count.noise)
        return [*self.names, people.add_group(budget, pseudonyms.padded(newcomers, size))]


def count_people(
    session: Session,
    context: StageContext,
    budget: BudgetRow,
    plan: CyclePlan,
    present: Pseudonyms,
    contents: str | None,
) -> tuple[CountRow, list[str]]:
    """Pay for a noised count of the people who have room for the cycle, and return their groups."""
    project, entry = context.project, plan_count(context.project, budget.limit)
    eligible = EligibleGroups.for_entries(budget, [entry, *plan.entries])
    allowed = PersonFilter.from_budget(session, project, budget, eligible.names)
    known, new = allowed.classify(present)
    # One bin is for people who are in a group already, and one for newcomers.
    quota = ChargedNoise({entry.name: entry.mechanism}).histograms(entry.name)
    counted = quota.histogram(new[known | new].astype(int), 2)
    groups, note = eligible.enrol(budget, present[new], counted), "Count of people with room"
    details = project.charge_details | {"groups": groups, "stage": "count", "note": note}
    row = CountRow(
        project=project.name,
        charge_id=record_claimed(session, budget, [entry], **details).id,
        newest_group=groups[-1],
        with_room=estimates.count(counted).model_dump(),
        needed=people_needed(project, plan),
        fingerprint=" ".join(_identity(context, budget, contents)),
    )
    session.add(row)
    return row, groups


def previous_count_too_low(
    session: Session,
    context: StageContext,
    budget: BudgetRow,
    plan: CyclePlan,
    contents: str | None,
) -> str | None:
    """Why the last count blocked, if counting the same data again would only cost more."""
    last = people.last_count(session, context.project.name)
    now, then = _identity(context, budget, contents), last.fingerprint.split() if last else []
    if last and (now[:4] == then[:4] or (contents and now[1:] == then[1:])):
        return shortage(budget, last, people_needed(context.project, plan))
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


def _identity(context: StageContext, budget: BudgetRow, contents: str | None) -> list[str]:
    """The fingerprint, three terms that decide who has room, and the contents with the settings."""
    terms = context.project.cycle_share, budget.epsilon, budget.drift_share
    hashes = [contents, context.settings_fingerprint()] if contents else []
    return [context.fingerprint(), *map(repr, terms), *hashes]
