"""Hands a model to a party, who pays for it from their allowance."""

from dataclasses import dataclass
from pathlib import Path

from dpops.cycle.lookup import named_model
from dpops.gate import gate
from dpops.gate.verdict import Verdict
from dpops.ledger import parties
from dpops.project import lock
from dpops.project.project import Project
from dpops.targets.artifact import Artifact
from dpops.targets.party_export import PartyExport


@dataclass(frozen=True)
class Shared:
    """A model that was written for a party, and the ε of all that the party now has."""

    export: PartyExport
    party: str
    epsilon: float


def share_model(project: Project, name: str, party: str, folder: Path) -> Shared | Verdict:
    """Charge the party and write the model, or else return the verdict that forbids it."""
    with lock.open_ledger(project).write() as session:
        budget, model = lock.load_budget(session, project), named_model(session, project, name)
        verdict = gate.evaluate(session, project.name, project.settings.gate, model.digest)
        if not verdict.passed:
            return verdict
        parties.share(session, model, party)
        export = PartyExport(Artifact.from_row(model), folder)
        export.check_writable()
        party = parties.named(budget, party)
        total = parties.received(budget, party).epsilon(budget.delta)
    export.write()
    return Shared(export, party, total)
