"""The charge stage: runs the checks, then pays for training and measuring in one transaction."""

from dataclasses import replace
from typing import TYPE_CHECKING

from sqlalchemy.orm import Session

from dpops.cycle.check import AdmittedCycle, admit_next_cycle, check_cycle, record_refusal
from dpops.cycle.context import StageContext
from dpops.cycle.result import CycleResult
from dpops.gate.verdict import Reason
from dpops.ledger import charges, cycles

if TYPE_CHECKING:
    from dpops.data.pseudonyms import Pseudonyms


def run(context: StageContext) -> CycleResult:
    checked, present = check_cycle(context)
    if checked.outcome != "checked":
        return checked
    with context.database.write() as session:
        # The ledger was not locked during the checks, so another run may have paid meanwhile.
        found = admit_next_cycle(session, context)
        if isinstance(found, AdmittedCycle):
            found = _record_charges(session, context, found, present)
    return replace(found, notes=checked.notes + found.notes)


def _record_charges(
    session: Session, context: StageContext, admitted: AdmittedCycle, present: "Pseudonyms | None"
) -> CycleResult:
    project, budget, plan = context.project, admitted.budget, admitted.plan
    budget.cycle_share, details = project.cycle_share, project.charge_details
    if present is not None:
        from dpops.cycle.renewal import count_people, shortage

        count, details["groups"] = count_people(session, context, budget, plan, present)
        if text := shortage(budget, count, count.needed):
            return record_refusal(session, project, admitted.key, Reason("too_few_people", text))
    details["cycle"] = cycles.start(session, project.name, admitted.key, context.started_by)
    for stage, entries in (("train", plan.train), ("measure", plan.measure)):
        charges.record(session, budget, entries, **details | {"stage": stage})
    return CycleResult("charged", admitted.key)
