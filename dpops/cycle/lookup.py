"""How far a cycle has come, as the ledger has it."""

from sqlalchemy.orm import Session

from dpops.cycle.result import ModelSummary
from dpops.errors import InputError
from dpops.gate import gate, policies
from dpops.gate.publish import Target, path_of, serving_fault, superseded
from dpops.ledger import cycles, models
from dpops.ledger.tables import CycleRow, DeploymentRow, ModelRow
from dpops.project.project import Project


def project_target(project: Project) -> Target:
    return Target(project.name, project.serving, project.settings.gate)


def paid_cycle(session: Session, project: Project, key: str | None) -> CycleRow:
    """The cycle with this key or, given none, the project's last."""
    cycle = (
        cycles.with_key(session, project.name, key.strip())[0]
        if key
        else cycles.last(session, project.name)
    )
    if cycle is None:
        named = f'The cycle "{key}" has not' if key else "No cycle has"
        raise InputError(f"{named} been charged. Start one with `dpops run`.")
    return cycle


def trained_model(session: Session, cycle: CycleRow) -> ModelRow:
    if model := models.of_cycle(session, cycle):
        return model
    if cycle.charge_for("train").claim:
        raise InputError(
            f'The model of the cycle "{cycle.key}" was lost when the ledger was restored. Start a '
            "new cycle, under another key."
        )
    raise InputError(f'The cycle "{cycle.key}" has no model yet. `dpops run` resumes it.')


def summary(session: Session, project: Project, cycle: CycleRow) -> ModelSummary | None:
    model = models.of_cycle(session, cycle)
    return model_summary(session, project, model) if model else None


def model_summary(session: Session, project: Project, model: ModelRow) -> ModelSummary:
    if deployed := cycles.find_deployment(session, project.name, model):
        serving = deployed is cycles.current_deployment(session, project.name)
        path = deployed_path(project, deployed)
        return ModelSummary(model.digest, model.epsilon, path, deployed.version, serving)
    return ModelSummary(model.digest, model.epsilon)


def deployed_path(project: Project, row: DeploymentRow) -> str:
    try:
        return path_of(project.serving, row)
    except InputError:  # `deployment_fault` reports a deploy path that cannot be used.
        return row.path


def deployment_fault(session: Session, project: Project) -> str | None:
    """What keeps the project's current version from being served, with the remedy."""
    if (current := cycles.current_deployment(session, project.name)) is None:
        return None
    try:
        return serving_fault(project.serving, current)
    except InputError as refusal:
        return str(refusal)


def is_unfinished(session: Session, project: Project, cycle: CycleRow) -> bool:
    """Whether what the cycle paid for could still end in a deployment."""
    model = models.of_cycle(session, cycle)
    results = [model, model and models.latest_measurement(model)]
    for stage, result in zip(("train", "measure"), results, strict=True):
        if cycle.charge_for(stage).claim and not result:
            return False  # The result was lost when the ledger was restored from a backup.
    if model is None:
        return True
    if cycles.find_deployment(session, project.name, model) or superseded(
        session, project.name, model
    ):
        return False
    verdict = gate.evaluate(session, project.name, project.settings.gate, model.digest)
    if models.latest_measurement(model):
        waiting = policies.loosening(session, project.name, project.settings.gate)
        hopeful = waiting and gate.could_pass(session, project.name, project.settings.gate, model)
        return verdict.outcome != "blocked" or bool(hopeful)
    return all(reason.code != "rejected" for reason in verdict.objections)
