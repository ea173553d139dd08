"""Recording people's approvals and rejections, of a model or of a looser policy."""

from dataclasses import dataclass

from sqlalchemy.orm import Session

from dpops import arguments
from dpops.cycle.shipping import named_model
from dpops.cycle.state import paid_cycle, trained_model
from dpops.errors import Blocked, InputError
from dpops.ledger.tables import ApprovalRow, now
from dpops.project import lock
from dpops.project.policy import Policy
from dpops.project.project import Project
from dpops.project.section import folded
from dpops.release import approvals, gate, policies
from dpops.release.verdict import Verdict


@dataclass(frozen=True)
class Decision:
    approved: bool
    name: str
    reason: str
    authenticated_by: str | None = None


def sign_model(project: Project, decision: Decision, which: str | None = None) -> Verdict:
    """Record a decision on a model, by default the last cycle's, and give the verdict after it."""
    wanted = project.settings.gate
    with lock.open_ledger(project).write() as session:
        lock.budget_of(session, project)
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
        return verdict


def waiting_policy(project: Project) -> policies.Loosening | None:
    with lock.open_ledger(project).write() as session:
        policies.adopt(session, project.name, project.settings.gate)
        return policies.loosening(session, project.name, project.settings.gate)


def sign_policy(project: Project, decision: Decision, digest: str = "") -> int:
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
        project=project.name,
        digest=digest,
        approved=decision.approved,
        name=arguments.text("The name", decision.name),
        reason=arguments.text("The reason", decision.reason, 10_000),
        authenticated_by=decision.authenticated_by,
    )

    def objects() -> bool:
        given = approvals.decisions(session, project.name, digest)
        rejected = approvals.tally(given, policy, started_by, now()).rejected
        return folded(row.name) in {folded(rejection.name) for rejection in rejected}

    # Whoever could reject may withdraw that, even if their approval would not count.
    if (void := approvals.why_void(row, policy, started_by)) and not objects():
        raise Blocked(void)
    session.add(row)
    if row.approved and objects():
        raise Blocked(f"{row.name}'s rejection was authenticated, so its withdrawal must be too.")
