"""Publishes a model to a target, which happens only through the gate."""

from typing import Any

from sqlalchemy.orm import Session

from dpops.gate import gate
from dpops.gate.verdict import Reason, Verdict
from dpops.ledger import cycles, models
from dpops.ledger.database import Database
from dpops.ledger.tables import DeploymentRow, ModelRow
from dpops.project.policy import Policy
from dpops.targets.artifact import Artifact
from dpops.targets.base import Target
from dpops.targets.provenance import Provenance


def publish(
    database: Database,
    project: str,
    policy: Policy,
    target: Target[Any],
    digest: str,
    *,
    rollback: bool = False,
) -> tuple[Verdict, DeploymentRow | None]:
    """Make a model the newest version if the gate passes it, and return the verdict and version.

    The gate is asked twice: before staging, since whoever can read the target can read a staged
    model, and again in the transaction that commits, so that nothing changes in between. A model
    that was published before is published again only by a rollback, or if its files are gone.
    """

    def ask(session: Session) -> tuple[Verdict, DeploymentRow | None, bool]:
        """The verdict, a deployment that makes publishing needless, and whether it is current."""
        verdict = gate.decide(session, project, policy, digest)
        if not verdict.passed or (model := models.with_digest(session, digest)) is None:
            return verdict, None, False
        earlier = cycles.find_deployment(session, project, model)
        if earlier and earlier is cycles.current_deployment(session, project):
            return verdict, earlier, True
        if not (rollback or earlier) and (reason := superseded(session, project, model)):
            gate.record(session, project, model, "blocked", [reason], verdict.policy)
            verdict = Verdict(digest, verdict.policy, (reason,))
        return verdict, None if rollback else earlier, False

    with database.write() as session:
        verdict, deployed, is_current = ask(session)
    faulty = deployed and is_current and target.serving_fault(deployed.version, digest)
    broken = deployed.id if deployed and faulty else None
    if not verdict.passed or (deployed and not broken):
        return verdict, deployed
    with database.read() as session:
        model = models.with_digest(session, digest)
        assert model
        artifact, provenance = Artifact.from_row(model), Provenance.from_row(model, verdict.outcome)
    with target.stage(artifact, provenance) as staged, database.write() as session:
        verdict, deployed, is_current = ask(session)
        if not verdict.passed or (deployed and not (is_current and deployed.id == broken)):
            return verdict, deployed
        current = cycles.current_deployment(session, project)
        version = target.next_version(staged, current.version if current else 0)
        path = target.commit(staged, version)
        row = DeploymentRow(
            project=project, version=version, model_id=model.id, path=path, rollback=rollback
        )
        session.add(row)
        return verdict, row


def superseded(session: Session, project: str, model: ModelRow) -> Reason | None:
    """The objection to publishing a model after a newer one has been published."""
    for row in reversed(cycles.deployments(session, project)):
        if row.model.charge_id > model.charge_id:
            return Reason(
                "superseded",
                f"A newer model went out as version {row.version}. "
                f"To serve this one all the same: dpops rollback {model.digest[:12]}",
            )
    return None
