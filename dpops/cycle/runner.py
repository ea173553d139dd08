"""Runs a cycle's stages, alone or in order.

    check -> charge -> train -> measure -> gate -> (approve) -> deploy

All state is in the ledger, so any stage can run on any machine, and can be repeated for free.
"""

from collections.abc import Callable
from dataclasses import replace

from dpops import extras
from dpops.cycle import charge, check, deploy, gate, measure, train
from dpops.cycle.context import Stage, StageContext
from dpops.cycle.handover import Handover
from dpops.cycle.lookup import summary
from dpops.cycle.result import CycleResult
from dpops.errors import InputError, RolledBack
from dpops.ledger import cycles
from dpops.project import lock

STAGES: dict[Stage, Callable[[StageContext], CycleResult]] = {
    "check": check.run,
    "charge": charge.run,
    "train": train.run,
    "measure": measure.run,
    "gate": gate.run,
    "deploy": deploy.run,
}


def run_stages(context: StageContext) -> CycleResult:
    """Run one whole cycle, until a stage leaves nothing for the next to do."""
    notes: tuple[str, ...] = ()
    context = replace(context, handover=Handover())
    # The charge stage begins with the checks, and deploy with the gate.
    for stage in (name for name in STAGES if name not in ("check", "gate")):
        result = run_stage(stage, context)
        context, notes = replace(context, key=result.cycle), notes + result.notes
        if result.stops:
            break
    return replace(result, notes=notes)


def run_stage(stage: Stage, context: StageContext) -> CycleResult:
    """Run one stage. A blocked cycle is a result, not an error."""
    context.progress(stage, 0, 0)
    try:
        skipped = None if stage in ("check", "charge") else _found_unchanged(context)
        if not skipped and context.project.settings.sites and stage not in ("gate", "deploy"):
            return _run_across_sites(stage, context)
        return skipped or STAGES[stage](context)
    except RolledBack as refusal:
        return CycleResult("blocked", context.key, refusal.reasons)


def _run_across_sites(stage: Stage, context: StageContext) -> CycleResult:
    if not context.project.settings.coordinates:
        raise InputError(
            "This is a site's project, and its coordinator starts each cycle.\n"
            "  `dpops site` takes part, and `dpops deploy` publishes a model that was waiting."
        )
    extras.require("sites")
    from dpops.cycle.sites.coordinator import coordinate

    return coordinate(STAGES[stage], context)


def _found_unchanged(context: StageContext) -> CycleResult | None:
    """The result for every later stage of a run whose check found that nothing had changed."""
    project = context.project
    with context.database.read() as session:
        lock.load_budget(session, project)
        cycle, unchanged = cycles.with_key(session, project.name, context.key or "")
        if cycle and unchanged:
            return CycleResult("unchanged", context.key, model=summary(session, project, cycle))
    return None
