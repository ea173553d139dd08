"""The deploy stage, and rollback. They need only the base install."""

from sqlalchemy.orm import Session

from dpops.cycle.context import StageContext
from dpops.cycle.gate import verdict_result
from dpops.cycle.lookup import named_model, paid_cycle, trained_model
from dpops.cycle.result import CycleResult
from dpops.errors import InputError
from dpops.gate.publish import publish
from dpops.ledger import cycles
from dpops.ledger.tables import ModelRow
from dpops.project import lock
from dpops.project.project import Project
from dpops.targets import project_target


def run(context: StageContext) -> CycleResult:
    with context.database.read() as session:
        lock.load_budget(session, context.project)
        cycle = paid_cycle(session, context.project, context.key)
        digest = trained_model(session, cycle).digest
    return _publish(context, context.key or cycle.key, digest, rollback=False)


def rollback(project: Project, which: str | None = None) -> CycleResult:
    """Publish an earlier model again, as a new version. By default, the one before this one."""
    context = StageContext(project)
    with context.database.read() as session:
        lock.load_budget(session, project)
        model = named_model(session, project, which) if which else _previous(session, project)
        key = model.charge.cycle.key if model.charge.cycle else None
    return _publish(context, key, model.digest, rollback=True)


def _previous(session: Session, project: Project) -> ModelRow:
    deployed = [row.model for row in cycles.deployments(session, project.name)]
    if older := [model for model in deployed if model.charge_id < deployed[-1].charge_id]:
        return max(older, key=lambda model: model.charge_id)
    raise InputError("No deployed model is older than the one that is serving.")


def _publish(context: StageContext, key: str | None, digest: str, *, rollback: bool) -> CycleResult:
    project, database = context.project, context.database
    policy, target = project.settings.gate, project_target(project)
    verdict, _ = publish(database, project.name, policy, target, digest, rollback=rollback)
    with database.read() as session:
        return verdict_result(session, project, key, verdict, "deployed")
