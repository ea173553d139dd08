"""People's decisions on a digest, and which of them count under a policy."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from dpops.ledger.tables import ApprovalRow
from dpops.project.policy import Policy
from dpops.project.section import casefolded


@dataclass(frozen=True)
class Tally:
    approved: list[ApprovalRow]
    expired: list[ApprovalRow]
    rejected: list[ApprovalRow]


def decisions(session: Session, project: str, digest: str) -> list[ApprovalRow]:
    query = select(ApprovalRow).filter_by(project=project, digest=digest)
    return list(session.scalars(query.order_by(ApprovalRow.id)))


def why_void(decision: ApprovalRow, policy: Policy, started_by: str | None) -> str | None:
    """Why the decision does not count, if it does not. A rejection has fewer conditions."""
    is_starter = started_by is not None and casefolded(decision.name) == casefolded(started_by)
    if is_starter:
        return (
            f"{decision.name} started this cycle, so cannot approve it."
            if decision.approved
            else None
        )
    if not policy.lists(decision.name):
        listed = ", ".join(policy.approvers or ["nobody"])
        return f"{decision.name} is not among the approvers: {listed}."
    if decision.approved and policy.authenticated_only and not decision.authenticated_by:
        return "The gate takes only authenticated approvals: give it in Airflow."
    return None


def tally(
    given: list[ApprovalRow], policy: Policy, started_by: str | None, as_of: datetime
) -> Tally:
    """Each person's latest decision. An approval expires; a rejection stands until withdrawn."""
    latest: dict[str, ApprovalRow] = {}
    for decision in given:
        before = latest.get(casefolded(decision.name))
        if (
            before
            and before.authenticated_by
            and not (before.approved or decision.authenticated_by)
        ):
            continue  # A name that is only asserted cannot take back a rejection that was proven.
        # A rejection was checked when it was given, and outlives its author's place on the list.
        if not decision.approved or not why_void(decision, policy, started_by):
            latest[casefolded(decision.name)] = decision
        elif before and not before.approved:
            del latest[
                casefolded(decision.name)
            ]  # It withdraws the rejection, and counts no further.
    oldest = as_of - timedelta(days=policy.approval_days)
    return Tally(
        approved=[d for d in latest.values() if d.approved and d.at >= oldest],
        expired=[d for d in latest.values() if d.approved and d.at < oldest],
        rejected=[d for d in latest.values() if not d.approved],
    )
