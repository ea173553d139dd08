"""The charge stage: runs the checks, then pays for training and measuring in one transaction."""

from functools import partial

from sqlalchemy.orm import Session

from dpops.cycle.check import AdmittedCycle, CheckedInputs, check_then, record_refusal
from dpops.cycle.context import StageContext
from dpops.cycle.result import CycleResult
from dpops.gate.verdict import Reason
from dpops.ledger import charges, cycles


def run(context: StageContext) -> CycleResult:
    return check_then(context, partial(_record_charges, context))


def _record_charges(
    context: StageContext, session: Session, admitted: AdmittedCycle, inputs: CheckedInputs
) -> CycleResult:
    project, budget, plan = context.project, admitted.budget, admitted.plan
    budget.cycle_share, details = project.cycle_share, project.charge_details
    if inputs.people is not None:
        from dpops.cycle.renewal import count_people, shortage

        count, details["groups"] = count_people(
            session, context, budget, plan, inputs.people, inputs.contents
        )
        if text := shortage(budget, count, count.needed):
            return record_refusal(session, project, admitted.key, Reason("too_few_people", text))
    details["cycle"] = cycles.start(session, project.name, admitted.key, context.started_by)
    for stage, entries in (("train", plan.train), ("measure", plan.measure)):
        charges.record(session, budget, entries, **details | {"stage": stage})
    return CycleResult("charged", admitted.key)
