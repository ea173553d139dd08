"""A drift check between cycles, paid from the share of the budget that is set aside for it."""

import hashlib
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from sqlalchemy.orm import Session

from dpops import extras
from dpops.cycle.allocation import plan_check
from dpops.cycle.context import content_key
from dpops.cycle.lookup import deployed_reference
from dpops.errors import BudgetExceeded, InputError
from dpops.ledger import budgets, charges, drifts, people
from dpops.ledger.spending import record_claimed
from dpops.ledger.stored_results import Drift
from dpops.ledger.tables import BudgetRow
from dpops.measure.drift_reference import DriftReference
from dpops.noise.charged import ChargedNoise
from dpops.project import lock
from dpops.project.project import Project
from dpops.sources import project_source
from dpops.sources.base import Delivery, Source

if TYPE_CHECKING:
    from dpops.data.population import Population
    from dpops.data.pseudonyms import Pseudonyms
    from dpops.noise.histogram import Histogram


@dataclass(frozen=True)
class DriftCheck:
    """A check's result. `drift` is None if there was no new file to check."""

    drift: Drift | None
    paid: bool
    checks_left: int

    @property
    def outcome(self) -> str:
        return self.drift.outcome if self.drift else "unchanged"

    def to_json(self) -> dict[str, Any]:
        figures = self.drift.model_dump() if self.drift else {"reference": None, "shifts": []}
        return {
            **figures,
            "outcome": self.outcome,
            "paid": self.paid,
            "checks_left": self.checks_left,
        }


def check_drift(project: Project, source: Source | None = None) -> DriftCheck | None:
    """Compare this data, or else the project's new data. None if no cycle's model is serving."""
    if project.settings.sites:
        raise InputError(
            "Across [sites], each cycle measures drift on all their rows. One site alone would "
            "differ from those\n  whether or not it had changed, so nothing was spent."
        )
    database = lock.open_ledger(project)
    with database.read() as session:
        budget = lock.load_budget(session, project)
        share = _share_of_a_check(project, budget)
        if (reference := deployed_reference(session, project.name)) is None:
            return None
        delivery = (
            Delivery.from_source(source) if source else _new_data(session, project, reference)
        )
        if not reference.unseen(delivery):
            return DriftCheck(None, False, budgets.checks_left(budget, share))
        marks = sorted(delivery.marks)
        for row in drifts.of_project(session, project.name):
            if marks and row.files == marks and drifts.figures(row).reference == reference.digest:
                return DriftCheck(drifts.figures(row), False, budgets.checks_left(budget, share))
        # In a budget that renews, one more histogram counts the newcomers.
        entry = plan_check(budget.limit, share, len(reference.profile.counts) + budget.renews)
        budgets.check_purpose(budget, project.settings.purpose)
        # Only its rows can show that a table was checked before, and so needs no budget.
        if delivery.source.versioned:
            _admit(project, budget, entry, share)
        extras.require("data")
        from dpops.cycle.renewal import EligibleGroups
        from dpops.data.person_filter import PersonFilter

        eligible = EligibleGroups.for_entries(budget, [entry], share)
        names = eligible.names if budget.renews else None
        allowed = PersonFilter.from_budget(session, project, budget, names)
        secret = content_key(session, delivery.source)
    from dpops.data.reader import read_people

    everyone = replace(allowed, holdout_share=0, admits_newcomers=budget.renews)
    settings, schema = project.settings, reference.schema
    read = read_people(
        delivery, settings, schema, everyone, may_have_drifted=True, content_key=secret
    )
    same_rows = read.contents and read.contents == reference.contents
    if same_rows or read.every_row in reference.profile.files:
        return DriftCheck(None, False, budgets.checks_left(budget, share))
    asked = repr((reference.digest, read.contents or marks))
    key = "drift " + hashlib.sha256(asked.encode()).hexdigest()
    with database.read() as session:
        if stored := _stored(session, budget := lock.load_budget(session, project), key, share):
            return stored
        _admit(project, budget, entry, share)
    drift, newcomers = _measure(project, reference, read, entry)
    with database.write() as session:
        budget = lock.load_budget(session, project)
        if stored := _stored(session, budget, key, share):
            return stored
        _admit(project, budget, entry, share)
        groups = eligible.enrol(budget, *newcomers) if newcomers else None
        details = project.charge_details | {"key": key, "stage": "drift", "note": "Drift check"}
        charge = record_claimed(session, budget, [entry], **details | {"groups": groups})
        budgets.use_drift_share(budget, groups, share)
        drifts.add(session, project.name, charge, drift, marks)
        return DriftCheck(drift, True, budgets.checks_left(budget, share))


def _measure(
    project: Project,
    reference: DriftReference,
    found: "Population",
    entry: charges.Entry,
) -> tuple[Drift, "tuple[Pseudonyms, Histogram] | None"]:
    """Compare the data. If the budget renews, also return the newcomers and their noised count."""
    import numpy as np

    from dpops.measure.drift_counts import compare_to_reference

    settings, schema = project.settings, reference.schema
    quota = ChargedNoise({entry.name: entry.mechanism}).histograms(entry.name)
    drift = compare_to_reference(reference, found.train, schema, quota, settings.drift.threshold)
    assert drift
    if found.newcomers is None:
        return drift, None
    return drift, (found.newcomers, quota.histogram(np.zeros(len(found.newcomers), int), 1))


def _share_of_a_check(project: Project, budget: BudgetRow) -> float:
    wanted = project.settings.drift
    if not wanted.share:
        raise InputError(
            "The project file sets no share of the budget aside for drift checks.\n"
            "  Add one, such as [drift] share = 0.1, and run `dpops init`."
        )
    if wanted.share != budget.drift_share:
        raise InputError(
            f'The budget "{budget.name}" has a share of {budget.drift_share:g} set aside for drift '
            f"checks, but [drift] share is {wanted.share:g}.\n"
            "  `dpops plan` shows the cycles that would then fit, and `dpops init` sets it aside."
        )
    return wanted.share / wanted.checks


def _new_data(session: Session, project: Project, reference: DriftReference) -> Delivery:
    """What the model has not seen, less what was found stable, which would dilute the rest."""
    cleared = {
        mark
        for row in drifts.of_project(session, project.name)
        if (found := drifts.figures(row)).outcome == "stable"
        and found.reference == reference.digest
        for mark in row.files
    }
    delivery = Delivery.from_source(project_source(project))
    return delivery.only(part for part in reference.unseen(delivery) if part.mark not in cleared)


def _stored(session: Session, budget: BudgetRow, key: str, share: float) -> DriftCheck | None:
    charge = charges.with_key(session, budget, key)
    if row := charge and drifts.of_charge(session, charge):
        return DriftCheck(drifts.figures(row), False, budgets.checks_left(budget, share))
    return None


def _admit(project: Project, budget: BudgetRow, entry: charges.Entry, share: float) -> None:
    budgets.check_purpose(budget, project.settings.purpose)
    if not budgets.checks_left(budget, share):
        raise BudgetExceeded(
            f'budget "{budget.name}" cannot pay for this drift check.\n'
            f"  {100 * budget.drift_share:.4g}% is set aside for checks and "
            f"{100 * budget.drift_used:.4g}% is used; this check needs {100 * share:.4g}%.\n"
            "  Each cycle still measures drift. Raising [drift] share takes from the cycles."
        )
    charges.admit(budget, [entry], "drift check", [people.NEWCOMERS] if budget.renews else None)
