"""The gate stage: may the cycle's model ship? It needs only the base install."""

from dataclasses import replace

from sqlalchemy.orm import Session

from dpops.cycle.context import StageContext
from dpops.cycle.lookup import model_summary, paid_cycle, trained_model
from dpops.cycle.result import CycleResult, Outcome
from dpops.gate import policies
from dpops.gate.gate import decide
from dpops.gate.publish import superseded
from dpops.gate.verdict import Verdict
from dpops.ledger import cycles, models
from dpops.project.project import Project


def run(context: StageContext) -> CycleResult:
    project = context.project
    with context.database.write() as session:
        cycle = paid_cycle(session, project, context.key)
        model = trained_model(session, cycle)
        verdict = decide(session, project.name, project.settings.gate, model.digest)
        result = verdict_result(session, project, context.key or cycle.key, verdict, "passed")
        serving = cycles.current_deployment(session, project.name)
        # TFX's stock Pusher serves whatever passes, which would undo a rollback or a later cycle.
        if context.replays and verdict.passed and serving and serving.model is not model:
            earlier = cycles.find_deployment(session, project.name, model)
            if earlier or superseded(session, project.name, model):
                note = f"Version {serving.version} has replaced this model, and stays deployed."
                return replace(result, outcome="unchanged", reasons=(note,))
        return result


def verdict_result(
    session: Session, project: Project, key: str | None, verdict: Verdict, success: Outcome
) -> CycleResult:
    """A stage's result for this verdict. `success` is its outcome if the model passed."""
    model = models.with_digest(session, verdict.digest)
    outcome = success if verdict.outcome == "pass" else verdict.outcome
    summary = model_summary(session, project, model) if model else None
    serving = cycles.current_deployment(session, project.name)
    notes = []
    if serving and serving.model is not model and outcome != "passed":
        notes.append(f"Version {serving.version} stays deployed.")
    if verdict.passed and (
        waiting := policies.loosening(session, project.name, project.settings.gate)
    ):
        notes.append(f"{waiting}, which holds until the change is approved.")
    return CycleResult(outcome, key, verdict.reasons, summary, tuple(notes))
