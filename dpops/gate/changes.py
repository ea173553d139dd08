"""What has changed, since a model was trained, in the terms on which people approve it."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from dpops.gate import approvals, gate
from dpops.ledger.tables import ChargeRow, ModelRow, PolicyRow, now
from dpops.project.policy import Policy


@dataclass(frozen=True, order=True)
class Change:
    """One event that makes an earlier description of the model's terms out of date."""

    at: datetime
    text: str

    def __str__(self) -> str:
        return f"{self.at:%Y-%m-%d %H:%M} UTC: {self.text}"


def since_training(session: Session, project: str, model: ModelRow, policy: Policy) -> list[Change]:
    """The latest charge and change of policy, each amendment, and each rejection that stands.

    They come oldest first. Another person's approval is not among them: it changes no term.
    """
    budget = model.charge.budget
    charged = session.scalar(select(func.max(ChargeRow.at)).filter_by(budget_id=budget.id))
    adopted = session.scalar(select(func.max(PolicyRow.at)).filter_by(project=project))
    given = approvals.decisions(session, project, model.digest)
    rejected = approvals.tally(given, policy, gate.starter_of(model), now()).rejected
    events = [
        (charged, "More of the budget was spent."),
        (adopted, "The gate's policy changed."),
        *((row.at, f"{row.name} amended the budget.") for row in budget.amendments),
        *((row.at, f"{row.name} rejected the model.") for row in rejected),
    ]
    return sorted(Change(at, text) for at, text in events if at and at > model.at)
