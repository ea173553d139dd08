"""The check and charge stages: resume a cycle, find nothing changed, or pay for a new one."""

from dataclasses import replace
from itertools import count

from sqlalchemy.orm import Session

from dpops import arguments, extras
from dpops.cycle.heritage import heritage
from dpops.cycle.plan import CyclePlan, plan_cycle, uses_blocks
from dpops.cycle.result import CycleResult
from dpops.cycle.state import is_unfinished, summary
from dpops.errors import BudgetExceeded
from dpops.ledger import charges, cycles, models
from dpops.ledger.database import Database
from dpops.ledger.tables import CycleRow
from dpops.project import lock
from dpops.project.project import Project
from dpops.release import gate, policies
from dpops.release.verdict import Reason


def check(project: Project, key: str | None = None, *, again: bool = False) -> CycleResult:
    """Could the next cycle run? Free. The budget is asked first, before any file is read."""
    database = lock.open_ledger(project)
    result = _open(database, project, key, again, pay=False)
    if result.outcome == "checked":
        extras.require("train")
        from dpops.cycle.preflight import preflight

        with database.read() as session:
            encoding = heritage(session, project).encoding
        if note := preflight(project, encoding):
            return replace(result, notes=(note,))
    return result


def charge(
    project: Project, key: str | None = None, *, again: bool = False, started_by: str | None = None
) -> CycleResult:
    """Run the checks, then charge all of a cycle's mechanisms in one transaction."""
    checked = check(project, key, again=again)
    if checked.outcome != "checked":
        return checked
    paid = _open(lock.open_ledger(project), project, key, again, pay=True, started_by=started_by)
    return replace(paid, notes=checked.notes + paid.notes)


def _open(
    database: Database,
    project: Project,
    key: str | None,
    again: bool,
    *,
    pay: bool,
    started_by: str | None = None,
) -> CycleResult:
    key = None if key is None else arguments.text("The cycle's key", key, 1000)
    with database.write() as session:
        budget = lock.budget_of(session, project)
        policies.adopt(session, project.name, project.settings.gate)
        if found := _existing(session, project, key, again):
            return found
        key = key or _next_key(session, project)
        ranges = len(heritage(session, project).encoding.without_range())
        plan = plan_cycle(
            project,
            budget.limit,
            blocks=uses_blocks(project, budget),
            ranges=ranges,
            drift_share=budget.drift_share,
        )
        try:
            charges.admit_cycle(budget, plan.entries)
        except BudgetExceeded as refusal:
            return _refused(session, project, key, str(refusal))
        if not pay:
            return CycleResult("checked", key)
        _pay(session, project, plan, CycleRow(project=project.name, key=key, started_by=started_by))
        return CycleResult("charged", key)


def _existing(
    session: Session, project: Project, key: str | None, again: bool
) -> CycleResult | None:
    """The paid cycle that this run should go on with, if there is one."""
    if key:
        cycle, unchanged = cycles.with_key(session, project.name, key)
        if cycle and not unchanged:
            return CycleResult("charged", key, model=summary(session, cycle))
    if (last := cycles.last(session, project.name)) is None:
        return None
    result = CycleResult("charged", key or last.key, model=summary(session, last))
    model = models.of_cycle(session, last)
    if is_unfinished(session, project, last):
        notes = [f'Resuming the cycle "{last.key}", which is paid for.']
        if model and not _trained_on_these_files(project, model.fingerprint):
            notes.append(
                "Its model predates the present files or settings; the next run uses them."
            )
        result = replace(result, notes=tuple(notes))
    elif again or model is None or model.fingerprint != project.fingerprint():
        return None
    elif cycles.deployment_of(session, project.name, model):
        note = f'The files and settings are those of the cycle "{last.key}". Nothing was spent.'
        result = replace(result, outcome="unchanged", notes=(note,))
    else:
        note = f'Nothing changed since the cycle "{last.key}", so its model meets the gate again.'
        result = replace(result, notes=(note,))
    if key:
        cycles.add_key(session, last, key, unchanged=result.outcome == "unchanged")
    return result


def _trained_on_these_files(project: Project, fingerprint: str | None) -> bool:
    try:
        return fingerprint == project.fingerprint()
    except ValueError:  # A model can finish its cycle where the files are not to be had.
        return True


def _next_key(session: Session, project: Project) -> str:
    keys = (f"cycle-{n}" for n in count(len(cycles.of_project(session, project.name)) + 1))
    return next(key for key in keys if cycles.with_key(session, project.name, key)[0] is None)


def _refused(session: Session, project: Project, key: str, text: str) -> CycleResult:
    gate.record(
        session, project.name, None, "blocked", [Reason("exhausted", text)], project.settings.gate
    )
    if serving := cycles.current_deployment(session, project.name):
        text += f" Version {serving.version} stays deployed."
    return CycleResult("blocked", key, (text,))


def _pay(session: Session, project: Project, plan: CyclePlan, cycle: CycleRow) -> None:
    budget = lock.budget_of(session, project)
    budget.cycle_share = project.cycle_share
    session.add(cycle)
    for stage, entries in (("train", plan.train), ("measure", plan.measure)):
        charges.record(
            session, budget, entries, purpose=project.settings.purpose, cycle=cycle, stage=stage
        )
