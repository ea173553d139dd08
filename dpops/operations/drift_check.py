"""A drift check between cycles, paid from the share of the budget that is set aside for it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqlalchemy.orm import Session

from dpops import extras
from dpops.cycle.allocation import plan_check
from dpops.cycle.baseline import DriftReference, deployed_reference, mark_of
from dpops.errors import BudgetExceeded, InputError
from dpops.ledger import budgets, charges, drifts, people
from dpops.ledger.stored_results import Drift
from dpops.ledger.tables import BudgetRow
from dpops.project import lock
from dpops.project.project import Project
from dpops.sources.files import distinct


@dataclass(frozen=True)
class DriftCheck:
    """`drift` is None if there was no new file to check."""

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


def check_drift(project: Project, files: Sequence[Path] = ()) -> DriftCheck | None:
    """Compare these files, or else the project's new ones. None if no cycle's model is serving."""
    database = lock.open_ledger(project)
    with database.read() as session:
        budget = lock.load_budget(session, project)
        share = _share_of_a_check(project, budget)
        if (baseline := deployed_reference(session, project.name)) is None:
            return None
        if absent := [file for file in files if not file.is_file()]:
            raise InputError(f"There is no file at {absent[0]}.")
        files = distinct(files) or _new_files(session, project, baseline)
        if not baseline.unseen(files):
            return DriftCheck(None, False, budgets.checks_left(budget, share))
        marks = sorted(map(mark_of, files))
        key = (
            "drift " + hashlib.sha256(repr((baseline.artifact.digest, marks)).encode()).hexdigest()
        )
        if stored := _stored(session, budget, key, share):
            return stored
        # In a budget that renews, one more histogram counts the newcomers.
        entry = plan_check(budget.limit, share, len(baseline.profile.counts) + budget.renews)
        _admit(project, budget, entry, share)
        extras.require("train")
        from dpops.operations.drift_reading import Reading

        reading = Reading.of(session, project, budget, entry, share)

    # Nothing is shown before the charge and its result are stored together.
    drift, newcomers = reading.measure(project, baseline, files)
    with database.write() as session:
        budget = lock.load_budget(session, project)
        if stored := _stored(session, budget, key, share):
            return stored
        _admit(project, budget, entry, share)
        groups = reading.intake.enrol(budget, newcomers) if reading.intake and newcomers else None
        details = {"key": key, "stage": "drift", "note": "Drift check", **project.charge_details}
        charge = charges.record(session, budget, [entry], groups=groups, **details)
        charges.claim(charge)
        for payer in [g for g in budget.groups if g.name in groups] if groups else [budget]:
            payer.drift_used += share
        drifts.add(session, project.name, charge, drift, marks)
        return DriftCheck(drift, True, budgets.checks_left(budget, share))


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


def _new_files(session: Session, project: Project, baseline: DriftReference) -> list[Path]:
    """Files that the model has not seen, less those found stable, which would dilute the rest."""
    cleared = {
        mark
        for row in drifts.of_project(session, project.name)
        if (found := drifts.figures(row)).outcome == "stable"
        and found.reference == baseline.artifact.digest
        for mark in row.files
    }
    return [file for file in baseline.unseen(project.data_files()) if mark_of(file) not in cleared]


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
