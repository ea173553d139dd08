"""The gate and deploy stages, and rollback. None of them needs more than the base install."""

from sqlalchemy.orm import Session

from dpops.cycle.lookup import model_summary, paid_cycle, project_target, trained_model
from dpops.cycle.result import CycleResult, Outcome
from dpops.errors import InputError
from dpops.gate import policies
from dpops.gate.gate import decide
from dpops.gate.publish import publish
from dpops.gate.verdict import Verdict
from dpops.ledger import cycles, models
from dpops.ledger.tables import ModelRow
from dpops.project import lock
from dpops.project.project import Project


def gate(project: Project, key: str | None = None) -> CycleResult:
    with lock.open_ledger(project).write() as session:
        cycle = paid_cycle(session, project, key)
        model = trained_model(session, cycle)
        verdict = decide(session, project.name, project.settings.gate, model.digest)
        return _result(session, project, key or cycle.key, verdict, "passed")


def deploy(project: Project, key: str | None = None) -> CycleResult:
    with lock.open_ledger(project).read() as session:
        lock.load_budget(session, project)
        cycle = paid_cycle(session, project, key)
        digest = trained_model(session, cycle).digest
    return _publish(project, key or cycle.key, digest, rollback=False)


def rollback(project: Project, which: str | None = None) -> CycleResult:
    """Publish an earlier model again, as a new version. By default, the one before this one."""
    with lock.open_ledger(project).read() as session:
        lock.load_budget(session, project)
        model = named_model(session, project, which) if which else _previous(session, project)
        key = model.charge.cycle.key if model.charge.cycle else None
    return _publish(project, key, model.digest, rollback=True)


def named_model(session: Session, project: Project, name: str) -> ModelRow:
    """The model that a version's number, a cycle's key or the start of a digest names."""
    deployed = cycles.deployments(session, project.name)
    for row in deployed:
        if str(row.version) == name:
            return row.model
    if cycle := cycles.with_key(session, project.name, name)[0]:
        return trained_model(session, cycle)
    candidates = [*models.of_project(session, project.name), *models.outside_cycles(session)]
    matches = [model for model in candidates if model.digest.startswith(name.lower())]
    if len(name) >= 8 and len(matches) == 1:
        return matches[0]
    raise InputError(
        f'"{name}" names no model of this project. Give a version, a cycle or at least 8 '
        "characters of a digest; `dpops history` lists them."
    )


def _previous(session: Session, project: Project) -> ModelRow:
    deployed = [row.model for row in cycles.deployments(session, project.name)]
    if older := [model for model in deployed if model.charge_id < deployed[-1].charge_id]:
        return max(older, key=lambda model: model.charge_id)
    raise InputError("No deployed model is older than the one that is serving.")


def _publish(project: Project, key: str | None, digest: str, *, rollback: bool) -> CycleResult:
    database = lock.open_ledger(project)
    verdict, _ = publish(database, project_target(project), digest, rollback=rollback)
    with database.read() as session:
        return _result(session, project, key, verdict, "deployed")


def _result(
    session: Session, project: Project, key: str | None, verdict: Verdict, success: Outcome
) -> CycleResult:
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
