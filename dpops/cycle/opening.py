"""The check and charge stages: resume a cycle, find nothing changed, or pay for a new one."""

from dataclasses import dataclass, replace
from itertools import count
from typing import TYPE_CHECKING

from sqlalchemy.orm import Session

from dpops import arguments, extras
from dpops.cycle.allocation import CyclePlan, plan_count, plan_cycle, uses_blocks
from dpops.cycle.fingerprints import equivalent_fingerprints
from dpops.cycle.lookup import deployment_fault, is_unfinished, summary
from dpops.cycle.result import CycleResult
from dpops.cycle.warm_start import find_warm_start
from dpops.errors import Blocked, BudgetExceeded
from dpops.gate import gate, policies
from dpops.gate.verdict import Reason
from dpops.ledger import budgets, charges, cycles, models, people
from dpops.ledger.tables import BudgetRow, CycleRow
from dpops.project import lock
from dpops.project.project import Project

if TYPE_CHECKING:
    from dpops.cycle.renewal import PeopleInData


def check(
    project: Project, key: str | None = None, *, again: bool = False, started_by: str | None = None
) -> CycleResult:
    """Could the next cycle run? Free. The budget is asked first, before any file is read."""
    return _checked(project, key, again, started_by)[0]


def charge(
    project: Project, key: str | None = None, *, again: bool = False, started_by: str | None = None
) -> CycleResult:
    """Run the checks, then charge all of a cycle's mechanisms in one transaction."""
    checked, present = _checked(project, key, again, started_by)
    if checked.outcome != "checked":
        return checked
    with lock.open_ledger(project).write() as session:
        found = _next_cycle(session, project, key, again, started_by)
        paid = found if isinstance(found, CycleResult) else _pay(found, started_by, present)
    return replace(paid, notes=checked.notes + paid.notes)


@dataclass(frozen=True)
class _Affordable:
    """A cycle that is not paid for yet, in the transaction that found room for it."""

    session: Session
    project: Project
    budget: BudgetRow
    key: str
    plan: CyclePlan


def _checked(
    project: Project, key: str | None, again: bool, started_by: str | None
) -> tuple[CycleResult, "PeopleInData | None"]:
    """With the result, who is in the files, if the budget renews."""
    database = lock.open_ledger(project)
    with database.write() as session:
        found = _next_cycle(session, project, key, again, started_by)
        if isinstance(found, CycleResult):
            return found, None
    from dpops.cycle.preflight import preflight
    from dpops.cycle.renewal import PeopleInData
    from dpops.data.person_filter import PersonFilter, unmatched_opt_outs

    with database.read() as session:
        budget, schema = (
            lock.load_budget(session, project),
            find_warm_start(session, project).schema,
        )
        person_filter = PersonFilter.from_budget(
            session, project, budget, () if budget.renews else None
        )
        unmatched = unmatched_opt_outs(project, budget)
    fingerprint = project.fingerprint() if budget.renews else None
    table, note = preflight(project, schema)
    result = CycleResult("checked", found.key, notes=tuple(filter(None, [unmatched, note])))
    return result, PeopleInData(person_filter.hashed(table), fingerprint) if fingerprint else None


def _next_cycle(
    session: Session, project: Project, key: str | None, again: bool, started_by: str | None
) -> CycleResult | _Affordable:
    key = None if key is None else arguments.text("The cycle's key", key, 500)
    budget = lock.load_budget(session, project)
    policies.adopt(session, project.name, project.settings.gate)
    if found := _existing(session, project, key, again):
        return found
    extras.require("train")
    key = key or _next_key(session, project)
    ranges, blocks = (
        find_warm_start(session, project).schema.without_range(),
        uses_blocks(project, budget),
    )
    plan = plan_cycle(
        project, budget.limit, blocks=blocks, ranges=len(ranges), drift_share=budget.drift_share
    )
    try:
        budgets.check_purpose(budget, project.settings.purpose)
        if budget.renews:
            entries = [plan_count(project, budget.limit), *plan.entries]
            charges.admit_cycle(budget, entries, groups=[people.NEWCOMERS])
        else:
            charges.admit_cycle(budget, plan.entries)
    except Blocked as refusal:
        code = "exhausted" if isinstance(refusal, BudgetExceeded) else "purpose"
        return _refused(session, project, key, Reason(code, str(refusal)))
    gate.check_approvable(session, project.name, project.settings.gate, started_by)
    if budget.renews and not again:
        from dpops.cycle.renewal import previous_count_too_low

        if text := previous_count_too_low(session, project, budget, plan):
            return _refused(session, project, key, Reason("too_few_people", text))
    return _Affordable(session, project, budget, key, plan)


def _existing(
    session: Session, project: Project, key: str | None, again: bool
) -> CycleResult | None:
    """The paid cycle that this run should go on with, if there is one."""
    if key:
        cycle, unchanged = cycles.with_key(session, project.name, key)
        if cycle and not unchanged:
            return CycleResult("charged", key, model=summary(session, project, cycle))
    if (last := cycles.last(session, project.name)) is None:
        return None
    result = CycleResult("charged", key or last.key, model=summary(session, project, last))
    model = models.of_cycle(session, last)
    if is_unfinished(session, project, last):
        notes = [f'Resuming the cycle "{last.key}", which is paid for.']
        if model and not _trained_on_these_files(project, model.fingerprint):
            notes.append(
                "Its model predates the present files or settings; the next run uses them."
            )
        result = replace(result, notes=tuple(notes))
    elif again or model is None or model.fingerprint not in equivalent_fingerprints(project):
        return None
    elif cycles.find_deployment(session, project.name, model):
        note = f'The files and settings are those of the cycle "{last.key}". Nothing was spent.'
        notes = [note, *filter(None, [deployment_fault(session, project)])]
        result = replace(result, outcome="unchanged", notes=tuple(notes))
    else:
        note = f'Nothing changed since the cycle "{last.key}", so its model meets the gate again.'
        result = replace(result, notes=(note,))
    if key:
        cycles.add_key(session, last, key, unchanged=result.outcome == "unchanged")
    return result


def _trained_on_these_files(project: Project, fingerprint: str | None) -> bool:
    try:
        return fingerprint in equivalent_fingerprints(project)
    except ValueError:  # A model can finish its cycle where the files are not to be had.
        return True


def _next_key(session: Session, project: Project) -> str:
    keys = (f"cycle-{n}" for n in count(len(cycles.of_project(session, project.name)) + 1))
    return next(key for key in keys if cycles.with_key(session, project.name, key)[0] is None)


def _refused(session: Session, project: Project, key: str, reason: Reason) -> CycleResult:
    gate.record(session, project.name, None, "blocked", [reason], project.settings.gate)
    serving = cycles.current_deployment(session, project.name)
    stays = f" Version {serving.version} stays deployed." if serving else ""
    return CycleResult("blocked", key, (reason.text + stays,))


def _pay(next_: _Affordable, started_by: str | None, present: "PeopleInData | None") -> CycleResult:
    session, project, budget, groups = next_.session, next_.project, next_.budget, None
    budget.cycle_share = project.cycle_share
    if present is not None:
        from dpops.cycle.renewal import count_people, shortage

        count, groups = count_people(session, project, budget, next_.plan, present)
        if text := shortage(budget, count, count.needed):
            return _refused(session, project, next_.key, Reason("too_few_people", text))
    session.add(cycle := CycleRow(project=project.name, key=next_.key, started_by=started_by))
    details = {"cycle": cycle, "groups": groups, **project.charge_details}
    for stage, entries in (("train", next_.plan.train), ("measure", next_.plan.measure)):
        charges.record(session, budget, entries, stage=stage, **details)
    return CycleResult("charged", next_.key)
