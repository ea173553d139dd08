"""The policy in force. Editing the project file tightens it at once, and loosens it only with
the approvals that the recorded policy asks for."""

import hashlib
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from dpops.ledger.tables import PolicyRow, now
from dpops.project.policy import Policy
from dpops.release import approvals


@dataclass(frozen=True)
class Loosening:
    """A change of policy that waits for approval."""

    recorded: Policy
    wanted: Policy
    digest: str
    missing: int

    def __str__(self) -> str:
        kept = self.wanted.tightened_to(self.recorded)
        changes = ", ".join(
            f"{key} from {_shown(getattr(self.recorded, key))} to {_shown(value)}"
            for key, value in self.wanted
            if value != getattr(kept, key)
        )
        return f"[gate] loosens the recorded policy ({changes})"


def _shown(value: object) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(value)}]"
    return "unset" if value is None else str(value).lower()


def _latest(session: Session, project: str) -> PolicyRow | None:
    query = select(PolicyRow).filter_by(project=project)
    return session.scalar(query.order_by(PolicyRow.id.desc()).limit(1))


def recorded(session: Session, project: str) -> Policy | None:
    row = _latest(session, project)
    return Policy.model_validate(row.policy) if row else None


def loosening(session: Session, project: str, wanted: Policy) -> Loosening | None:
    row = _latest(session, project)
    if row is None:
        return None
    old = Policy.model_validate(row.policy)
    if old.approvals == 0 or wanted.tightened_to(old) == wanted:
        return None
    # The row's id is in the digest so that an approval serves for one change, not for ever.
    digest = hashlib.sha256(f"policy {row.id} {wanted.model_dump_json()}".encode()).hexdigest()
    tally = approvals.tally(approvals.decisions(session, project, digest), old, None, now())
    missing = max(old.approvals - len(tally.approved), len(tally.rejected))
    return Loosening(old, wanted, digest, missing) if missing > 0 else None


def in_force(session: Session, project: str, wanted: Policy) -> Policy:
    waiting = loosening(session, project, wanted)
    return wanted.tightened_to(waiting.recorded) if waiting else wanted


def adopt(session: Session, project: str, wanted: Policy) -> None:
    """Record the policy, unless it is recorded already or waits for approval."""
    if recorded(session, project) != wanted and not loosening(session, project, wanted):
        session.add(PolicyRow(project=project, policy=wanted.model_dump(mode="json")))
        session.flush()
