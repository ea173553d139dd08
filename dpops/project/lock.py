"""The `dpops.lock` file, which records the identity of the project's ledger.

With it, a missing or different ledger is an error, instead of silently giving a fresh budget.
"""

import json
import tomllib
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from dpops.errors import InputError, LedgerError
from dpops.ledger.budgets import plain
from dpops.ledger.database import Database
from dpops.ledger.tables import BudgetRow, ProjectRow
from dpops.project.project import LEDGER_VARIABLE, Project

_MISSING_LEDGER_ADVICE = (
    "  That ledger holds what this project has spent, and a new one would start again from zero.\n"
    f"  Ask whoever ran `dpops init` where it is and point {LEDGER_VARIABLE} at it, or restore it\n"
    "  from a backup. If it is gone for good, `dpops recover` rebuilds its spend from the witness."
)


def lock_file(project: Project) -> Path:
    return project.file.with_name("dpops.lock")


def write_lock(project: Project, identity: str) -> None:
    try:
        lock_file(project).write_text(
            "# Commit this file: it ties the project to the ledger that holds its spend.\n"
            f'ledger = "{identity}"\n',
            encoding="utf-8",
        )
    except OSError as error:
        raise InputError(f"Cannot write {lock_file(project)}: {error.strerror}.") from None


def locked_identity(project: Project) -> str:
    """The identity of the ledger that the lock names."""
    if not (lock := lock_file(project)).exists():
        raise LedgerError(
            f"This project has no ledger yet: there is no {lock}.\n"
            "  Run `dpops init` for a new project, or restore that file from version control."
        )
    try:
        return str(tomllib.loads(lock.read_text(encoding="utf-8-sig"))["ledger"])
    except (OSError, ValueError, KeyError):
        raise LedgerError(f"{lock} is damaged. Restore it from version control.") from None


def open_ledger(project: Project) -> Database:
    """Open the project's ledger, or raise `LedgerError` if it is not the one in the lock file."""
    lock, database = lock_file(project), Database(project.ledger_url)
    expected = locked_identity(project)
    if not database.exists():
        raise LedgerError(
            f"There is no ledger at {database.place}, but {lock.name} names one ({expected}).\n"
            + _MISSING_LEDGER_ADVICE
        )
    if (found := database.open()) != expected:
        raise LedgerError(
            f"The ledger at {database.place} is {found}, but {lock.name} names {expected}.\n"
            + _MISSING_LEDGER_ADVICE
        )
    return database


def registered(session: Session, name: str) -> ProjectRow | None:
    """Return the ledger's record of the named project, if it has one."""
    return session.scalar(select(ProjectRow).filter_by(name=name))


def load_budget(session: Session, project: Project) -> BudgetRow:
    """Return the project's stored budget, or raise `InputError` if `[budget]` disagrees with it.

    A budget whose unit is a row also refuses `[data] person`. One row is sampled for each person,
    so removing a row could put another in its place, which doubles the sensitivity that was
    charged.
    """
    row, wanted = registered(session, project.name), project.settings.budget
    if row is None:
        raise InputError(
            f'The ledger does not know the project "{project.name}". Run `dpops init`.'
        )
    budget = row.budget
    if budget.name != wanted.name:
        raise InputError(
            f'The project "{project.name}" spends the budget "{budget.name}", but [budget] name '
            f'is "{wanted.name}".\n  A new name would spend the limit twice. Change it back.'
        )
    if (budget.epsilon, budget.delta) != (wanted.epsilon, wanted.delta):
        raise InputError(
            f'The budget "{budget.name}" has the limit ε = {budget.epsilon}, δ = {budget.delta}, '
            f"but [budget] says ε = {wanted.epsilon}, δ = {wanted.delta}.\n"
            "  Editing the file never changes a stored limit; `dpops amend` does.\n"
            f"  Change it back, or up to an amended limit: {budget.epsilon} and {budget.delta}."
        )
    if wanted.delta_aside not in (None, budget.first_delta_aside):
        raise InputError(
            f'The budget "{budget.name}" was made with delta_aside = '
            f"{budget.first_delta_aside:g}, and [budget] must say the same or leave it out.\n"
            "  `dpops amend --delta` sets more aside."
        )
    if bool(wanted.renew) != budget.renews:
        made = 'with renew = "new_people"' if budget.renews else "without renew"
        raise InputError(
            f'The budget "{budget.name}" was made {made}, and [budget] must say the same.\n'
            "  dpops can tell who is new only if it has recorded people since the first charge."
        )
    if budget.renews and project.settings.ids != budget.ids:
        raise InputError(
            f'The budget "{budget.name}" identifies people by "{budget.ids}". With other ids, all '
            "would seem new.\n  If the person column holds those ids, name them in [budget] ids."
        )
    stored = budget.purposes or ()
    if wanted.purposes and set(map(plain, wanted.purposes)) != set(map(plain, stored)):
        listed = json.dumps(stored, ensure_ascii=False) if stored else "not limited"
        raise InputError(
            f'The purposes of the budget "{budget.name}" are {listed}, unlike [budget] purposes.\n'
            "  Editing the file never changes them; `dpops amend` does."
        )
    if wanted.unit not in (None, budget.unit):
        raise InputError(
            f'The budget "{budget.name}" protects each {budget.unit}, but [budget] unit is '
            f'"{wanted.unit}".\n  Different units cannot share a budget.'
        )
    if budget.unit == "row" and project.settings.data.person:
        raise InputError(f'The budget "{budget.name}" protects rows, so [data] cannot set person.')
    return budget
