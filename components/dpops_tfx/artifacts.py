"""The two artifact types that TFX lacks, and the properties that all of dpops's artifacts carry."""

import json

from tfx.types import Artifact

from dpops.cycle.lookup import paid_cycle
from dpops.cycle.result import CycleResult
from dpops.project import lock
from dpops.project.project import Project


class Charge(Artifact):
    TYPE_NAME = "DpopsCharge"


class Audit(Artifact):
    TYPE_NAME = "DpopsAudit"


def describe(artifact: Artifact, project: Project, result: CycleResult) -> None:
    """Copy what the ledger says into ML Metadata. Only the cycle's key is ever trusted again."""
    artifact.set_string_custom_property("outcome", result.outcome)
    artifact.set_string_custom_property("reasons", json.dumps(result.reasons, ensure_ascii=False))
    if result.cycle:
        artifact.set_string_custom_property("cycle", result.cycle)
        with lock.open_ledger(project).read() as session:
            charge = paid_cycle(session, project, result.cycle).charge_for("train")
            artifact.set_int_custom_property("charge", charge.id)
            artifact.set_string_custom_property("budget", charge.budget.name)
            artifact.set_float_custom_property("delta", charge.budget.delta)
    if result.model:
        artifact.set_string_custom_property("digest", result.model.digest)
        artifact.set_float_custom_property("epsilon", result.model.epsilon)


def described(artifact: Artifact) -> CycleResult:
    """The outcome that an artifact carries. It has no cycle if the budget refused to pay."""
    text = artifact.get_string_custom_property
    return CycleResult(text("outcome"), text("cycle") or None, tuple(json.loads(text("reasons"))))
