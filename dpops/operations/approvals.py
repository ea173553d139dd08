"""Recording people's approvals and rejections, of a model or of a looser policy."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy.orm import Session

from dpops import arguments
from dpops.cycle.lookup import named_model, paid_cycle, trained_model
from dpops.errors import Blocked, InputError
from dpops.gate import approvals, changes, gate, policies
from dpops.gate.verdict import Verdict
from dpops.ledger.tables import ApprovalRow, now
from dpops.project import lock
from dpops.project.policy import Policy
from dpops.project.project import Project
from dpops.project.section import casefolded


@dataclass(frozen=True)
class Decision:
    """A person's yes or no.

    An answer that waited elsewhere, and may be delivered more than once, says when it was
    `given_at`. One that was given to a form says up to when its author was `informed_until`.
    """

    approved: bool
    name: str
    reason: str
    authenticated_by: str | None = None
    given_at: datetime | None = None
    informed_until: datetime | None = None


class AlreadyRecorded(Blocked):
    """The ledger holds this decision, or a later one by the same person."""


class TermsChanged(Blocked):
    """An approval was given to terms that have changed since its author was shown them."""


def record_model_decision(
    project: Project, decision: Decision, which: str | None = None
) -> Verdict:
    """Record a decision on a model, by default the last cycle's, and give the verdict after it."""
    wanted = project.settings.gate
    with lock.open_ledger(project).write() as session:
        lock.load_budget(session, project)
        if which:
            model = named_model(session, project, which)
        else:
            model = trained_model(session, paid_cycle(session, project, None))
        policy = policies.in_force(session, project.name, wanted)
        _record(session, project, model.digest, decision, policy, gate.starter_of(model))
        verdict = gate.decide(session, project.name, wanted, model.digest)
        if decision.approved and not verdict.up_to_people:
            # Raising undoes the record: an approval must not lie in wait for a looser policy.
            raise Blocked("no approval can override this:", *verdict.reasons)
        # A rejection is the safe side, so it holds whatever has changed.
        if decision.approved and decision.informed_until:
            found = changes.since_training(session, project.name, model, policy)
            if unseen := [str(change) for change in found if change.at > decision.informed_until]:
                raise TermsChanged("the terms have changed since the form was written.", *unseen)
        return verdict


def waiting_policy(project: Project) -> policies.Loosening | None:
    with lock.open_ledger(project).write() as session:
        policies.adopt(session, project.name, project.settings.gate)
        return policies.loosening(session, project.name, project.settings.gate)


def record_policy_decision(project: Project, decision: Decision, digest: str = "") -> int:
    """Record a decision on the project file's looser policy, and give the approvals still needed.

    `digest`, or its start, is that of the change which the person was shown.
    """
    wanted = project.settings.gate
    with lock.open_ledger(project).write() as session:
        change = policies.loosening(session, project.name, wanted)
        if change is None:
            raise InputError("[gate] loosens nothing that needs an approval.")
        if not change.digest.startswith(digest):
            raise Blocked("[gate] was edited after this change was shown. Look at it again.")
        _record(session, project, change.digest, decision, change.recorded, None)
        policies.adopt(session, project.name, wanted)
        left = policies.loosening(session, project.name, wanted)
        return left.missing if left else 0


def _record(
    session: Session,
    project: Project,
    digest: str,
    decision: Decision,
    policy: Policy,
    started_by: str | None,
) -> None:
    row = ApprovalRow(
        at=decision.given_at or now(),
        project=project.name,
        digest=digest,
        approved=decision.approved,
        name=arguments.text("The name", decision.name),
        reason=arguments.text("The reason", decision.reason, 10_000),
        authenticated_by=decision.authenticated_by,
    )

    if decision.given_at and _is_superseded(session, row):
        raise AlreadyRecorded(f"The ledger already holds {row.name}'s answer, or a later one.")

    def objects() -> bool:
        given = approvals.decisions(session, project.name, digest)
        rejected = approvals.tally(given, policy, started_by, now()).rejected
        return casefolded(row.name) in {casefolded(rejection.name) for rejection in rejected}

    # Whoever could reject may withdraw that, even if their approval would not count.
    if (void := approvals.why_void(row, policy, started_by)) and not objects():
        raise Blocked(void)
    session.add(row)
    if row.approved and objects():
        raise Blocked(f"{row.name}'s rejection was authenticated, so its withdrawal must be too.")


def _is_superseded(session: Session, row: ApprovalRow) -> bool:
    """Whether recording the row would renew an old approval, or undo a later change of mind."""
    return any(
        casefolded(other.name) == casefolded(row.name)
        and other.at >= row.at
        # A name that is only asserted cannot take back a rejection that was proven.
        and (row.approved or other.authenticated_by)
        for other in approvals.decisions(session, row.project, row.digest)
    )
