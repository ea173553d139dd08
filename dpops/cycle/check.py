"""The check stage: could the next cycle run? It is free, and keeps nothing that it reads."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count
from typing import TYPE_CHECKING

from sqlalchemy.orm import Session

from dpops import arguments, extras
from dpops.cycle.allocation import CyclePlan, plan_count, plan_cycle, uses_blocks
from dpops.cycle.context import StageContext
from dpops.cycle.lookup import deployment_fault, is_unfinished, summary
from dpops.cycle.result import CycleResult, Outcome
from dpops.cycle.warm_start import find_warm_start, load_card
from dpops.errors import Blocked, BudgetExceeded, InputError
from dpops.gate import gate, policies
from dpops.gate.verdict import Reason
from dpops.ledger import budgets, charges, cycles, models, people
from dpops.ledger.tables import BudgetRow, ModelRow
from dpops.project import lock
from dpops.project.project import Project
from dpops.project.schema import Schema
from dpops.targets.base import project_target

if TYPE_CHECKING:
    from dpops.data.pseudonyms import Pseudonyms


@dataclass(frozen=True)
class AdmittedCycle:
    """A cycle that the budget has room for, and that is not paid for yet."""

    budget: BudgetRow
    key: str
    schema: Schema
    plan: CyclePlan


@dataclass(frozen=True)
class CheckedInputs:
    """What the free checks found.

    Attributes:
        contents: The keyed hash of the delivery, unless this machine has no key.
        people: The hashed ids of the people in it, if the budget renews.
    """

    notes: tuple[str, ...]
    contents: str | None
    people: "Pseudonyms | None"


def run(context: StageContext) -> CycleResult:
    return check_then(
        context, lambda session, admitted, inputs: CycleResult("checked", admitted.key)
    )


def check_then(
    context: StageContext, go_on: Callable[[Session, AdmittedCycle, CheckedInputs], CycleResult]
) -> CycleResult:
    """Ask the budget, check the data, and call `go_on` in a transaction if a new cycle is due."""
    with context.database.write() as session:
        found = admit_next_cycle(session, context)
    if isinstance(found, CycleResult):
        return found
    inputs = check_inputs(context, found.schema)
    with context.database.write() as session:
        # The contents are known now, and another run may have paid while the ledger was not locked.
        found = admit_next_cycle(session, context, inputs.contents)
        result = found if isinstance(found, CycleResult) else go_on(session, found, inputs)
    return replace(result, notes=inputs.notes + result.notes)


def check_inputs(context: StageContext, schema: Schema) -> CheckedInputs:
    """Raise at any fault in the target, the data or the model that would waste a charge."""
    from dpops.data.content_hash import content_hash
    from dpops.data.person_filter import PersonFilter, unmatched_opt_outs
    from dpops.data.reader import checked_table

    project = context.project
    with context.database.write() as session:
        budget, key = (
            lock.load_budget(session, project),
            people.key_if_present(session, create=True),
        )
        newest = models.of_project(session, project.name)[:1]
        earlier = [load_card(model).contents for model in newest]
        allowed = PersonFilter.from_budget(session, project, budget, () if budget.renews else None)
        notes = unmatched_opt_outs(project, budget)
    project_target(project).check()
    table = checked_table(context.delivery, project.settings.data, schema)
    # The learner comes last, so that a mistake in a file is reported before its slow imports.
    notes += context.learner.check(schema)
    contents = content_hash(table, key) if key else None
    if any(
        other and (contents or "").partition(":")[0] != other.partition(":")[0] for other in earlier
    ):
        notes.append(
            "The key that the last model's data was hashed with is not at "
            f"{context.database.key_file}, so only the files' names and times tell whether the "
            "data has changed."
        )
    return CheckedInputs(tuple(notes), contents, allowed.hashed(table) if budget.renews else None)


def admit_next_cycle(
    session: Session, context: StageContext, contents: str | None = None
) -> CycleResult | AdmittedCycle:
    """Find the paid cycle to go on with, or else plan a new one and ask whether it fits."""
    project = context.project
    key = None if context.key is None else arguments.text("The cycle's key", context.key, 500)
    budget = lock.load_budget(session, project)
    policies.adopt(session, project.name, project.settings.gate)
    found = _find_replayed(session, context) or _find_resumable(session, context, key, contents)
    if found := found or _find_same_contents(session, context, key, contents):
        return found
    extras.require(context.learner.extra)
    key, schema = key or _next_key(session, project), find_warm_start(session, project).schema
    blocks, ranges = uses_blocks(project, budget), len(schema.without_range())
    plan = plan_cycle(
        project, budget.limit, blocks=blocks, ranges=ranges, drift_share=budget.drift_share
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
        return record_refusal(session, project, key, Reason(code, str(refusal)))
    gate.check_approvable(session, project.name, project.settings.gate, context.started_by)
    if budget.renews and not context.again:
        from dpops.cycle.renewal import previous_count_too_low

        if text := previous_count_too_low(session, context, budget, plan, contents):
            return record_refusal(session, project, key, Reason("too_few_people", text))
    return AdmittedCycle(budget, key, schema, plan)


def record_refusal(session: Session, project: Project, key: str, reason: Reason) -> CycleResult:
    gate.record(session, project.name, None, "blocked", [reason], project.settings.gate)
    serving = cycles.current_deployment(session, project.name)
    stays = f" Version {serving.version} stays deployed." if serving else ""
    return CycleResult("blocked", key, (reason.text + stays,))


def _find_replayed(session: Session, context: StageContext) -> CycleResult | None:
    """The cycle that trained on this data with these settings, even if others have run since."""
    if context.again or not context.replays:
        return None
    fingerprints = context.equivalent_fingerprints()
    for model in models.of_project(session, context.project.name):
        if model.fingerprint in fingerprints and (cycle := model.charge.cycle):
            note = f'The examples and settings are those of "{cycle.key}". Nothing was spent.'
            shown = summary(session, context.project, cycle)
            return CycleResult("unchanged", cycle.key, model=shown, notes=(note,))
    return None


def _find_resumable(
    session: Session, context: StageContext, key: str | None, contents: str | None
) -> CycleResult | None:
    """The paid cycle that this run should go on with, if there is one."""
    project = context.project
    if key:
        cycle, unchanged = cycles.with_key(session, project.name, key)
        if cycle and not unchanged:
            return CycleResult("charged", key, model=summary(session, project, cycle))
    if (last := cycles.last(session, project.name)) is None:
        return None
    model = models.of_cycle(session, last)
    outcome: Outcome = "charged"
    if is_unfinished(session, project, last):
        notes = [f'Resuming the cycle "{last.key}", which is paid for.']
        if model and _predates_the_data(context, model):
            notes += ["Its model predates the present files or settings; the next run uses them."]
    elif context.again or not model or not _is_unchanged(context, model, contents):
        return None
    elif cycles.find_deployment(session, project.name, model):
        note = f'The files and settings are those of the cycle "{last.key}". Nothing was spent.'
        outcome, notes = "unchanged", [note, *filter(None, [deployment_fault(session, project)])]
    else:
        notes = [
            f'The data and settings are unchanged since the cycle "{last.key}", so nothing was '
            "trained or charged. Checking its model against the gate again."
        ]
    if key:
        cycles.add_key(session, last, key, unchanged=outcome == "unchanged")
    return CycleResult(outcome, key or last.key, (), summary(session, project, last), tuple(notes))


def _find_same_contents(
    session: Session, context: StageContext, key: str | None, contents: str | None
) -> CycleResult | None:
    """A cycle before the last that trained on these contents with these settings."""
    project = context.project
    for model in models.of_project(session, project.name) if contents and not context.again else ():
        if _has_contents(context, model, contents) and (cycle := model.charge.cycle):
            if key:
                cycles.add_key(session, cycle, key, unchanged=True)
            note = (
                f'The rows and settings are those of the earlier cycle "{cycle.key}". Nothing was '
                f"spent. `dpops rollback {model.digest[:12]}` serves its model, and --again "
                "trains a new one."
            )
            shown = summary(session, project, cycle)
            return CycleResult("unchanged", key or cycle.key, model=shown, notes=(note,))
    return None


def _is_unchanged(context: StageContext, model: ModelRow, contents: str | None) -> bool:
    same_files = model.fingerprint in context.equivalent_fingerprints()
    return same_files or _has_contents(context, model, contents)


def _has_contents(context: StageContext, model: ModelRow, contents: str | None) -> bool:
    if contents is None or (card := load_card(model)).contents != contents:
        return False
    return card.settings == context.settings_fingerprint()


def _predates_the_data(context: StageContext, model: ModelRow) -> bool:
    try:
        return model.fingerprint not in context.equivalent_fingerprints()
    except InputError:  # A cycle can be finished on a machine that does not have the data.
        return False


def _next_key(session: Session, project: Project) -> str:
    keys = (f"cycle-{n}" for n in count(len(cycles.of_project(session, project.name)) + 1))
    return next(key for key in keys if cycles.with_key(session, project.name, key)[0] is None)
