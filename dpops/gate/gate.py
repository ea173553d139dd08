"""May this model ship? The gate is free, fails closed, and lists every reason that it has."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

from sqlalchemy.orm import Session

from dpops.errors import InputError
from dpops.gate import approvals, policies
from dpops.gate.findings import audit_objections, findings
from dpops.gate.quality import drop_objections, quality_objections
from dpops.gate.verdict import Outcome, Reason, Verdict
from dpops.ledger import budgets, charges, cycles, models
from dpops.ledger.tables import ModelRow, VerdictRow, now
from dpops.project.lock import registered
from dpops.project.policy import Policy


def evaluate(session: Session, project: str, wanted: Policy, digest: str) -> Verdict:
    """The verdict as of now. It writes nothing, so a read-only ledger will do."""
    policy = policies.in_force(session, project, wanted)
    model = models.with_digest(session, digest)
    if model is None:
        unpaid = f"No charge in this ledger paid for a model with the digest {digest[:12]}."
        return Verdict(digest, policy, (Reason("unpaid", unpaid),))
    objections = _objections(session, model, project, policy)
    if starter := starter_of(model):
        own = policies.for_starter(session, project, policy, starter)
        if (stricter := _objections(session, model, project, own)) != objections:
            text = (
                f"{starter} approved a looser gate and started this cycle, so the older one holds."
            )
            policy, objections = own, [*stricter, Reason("approval", text)]
        if objections and (advice := _too_few_approvers(session, project, wanted, starter)):
            objections.append(Reason("approval", advice))
    if objections and (waiting := policies.loosening(session, project, wanted)):
        text = (
            f"{waiting}, which holds until `dpops approve --policy` gives the change its approvals."
        )
        objections.append(Reason("approval", text))
    return Verdict(digest, policy, tuple(objections), tuple(findings(model, policy)))


def check_approvable(session: Session, project: str, wanted: Policy, starter: str | None) -> None:
    """Refuse a cycle whose model could never get its approvals."""
    if starter and (text := _too_few_approvers(session, project, wanted, starter)):
        raise InputError(f"{text}\n  Or let someone else start the cycle. Nothing was spent.")


def _too_few_approvers(session: Session, project: str, wanted: Policy, starter: str) -> str | None:
    """Say if the wanted policy, which may add an approver, leaves too few besides the starter."""
    if (own := policies.for_starter(session, project, wanted, starter)).can_be_met(starter):
        return None
    left = ", ".join(own.others(starter) or ["nobody"])
    remedy = (
        "An older [gate] holds for this person's cycles, so list its approvers again"
        if wanted.can_be_met(starter)
        else "Add a name to [gate] approvers"
    )
    return (
        f"Whoever starts a cycle cannot approve it. Without {starter}, that leaves {left} for the "
        f"{own.approvals} needed.\n  {remedy}, and have each approver run `dpops approve --policy`."
    )


def could_pass(session: Session, project: str, wanted: Policy, model: ModelRow) -> bool:
    """Whether approvals alone, of the model or of the wanted policy, stand in its way."""
    return all(r.code == "approval" for r in _objections(session, model, project, wanted))


def decide(session: Session, project: str, wanted: Policy, digest: str) -> Verdict:
    """Evaluate, and put the policy and the verdict on record."""
    policies.adopt(session, project, wanted)
    verdict = evaluate(session, project, wanted, digest)
    if model := models.with_digest(session, digest):
        record(session, project, model, verdict.outcome, verdict.objections, verdict.policy)
    return verdict


def record(
    session: Session,
    project: str,
    model: ModelRow | None,
    outcome: Outcome,
    objections: Sequence[Reason],
    policy: Policy,
) -> None:
    """Add a verdict, unless it repeats the project's last one."""
    fields = {
        "model_id": model.id if model else None,
        "outcome": outcome,
        "reasons": [asdict(reason) for reason in objections],
        "policy": policy.model_dump(mode="json"),
    }
    last = cycles.last_verdict(session, project)
    if last is None or any(getattr(last, name) != value for name, value in fields.items()):
        session.add(VerdictRow(project=project, **fields))


def starter_of(model: ModelRow) -> str | None:
    return model.charge.cycle.started_by if model.charge.cycle else None


def _objections(session: Session, model: ModelRow, project: str, policy: Policy) -> list[Reason]:
    return [
        *_standing_objections(session, model, project),
        *audit_objections(model, policy),
        *quality_objections(model, policy),
        *drop_objections(model, cycles.current_deployment(session, project), policy),
        *_people_objections(session, model, project, policy),
    ]


def _standing_objections(session: Session, model: ModelRow, project: str) -> Iterator[Reason]:
    cycle, budget = model.charge.cycle, model.charge.budget
    if cycle and cycle.project != project:
        yield Reason("other_project", f'The model belongs to the project "{cycle.project}".')
    elif (own := registered(session, project)) and own.budget is not model.charge.budget:
        text = f'The budget "{budget.name}" paid for the model, not "{own.budget.name}".'
        yield Reason("other_project", text)
    for payer in charges.by_budget(charges.lineage_charges(session, model.lineage)):
        if (paying := budgets.status(payer)).overdrawn:
            yield Reason("overdrawn", f'The budget "{paying.name}" is overdrawn: {paying.excess}.')


def _people_objections(
    session: Session, model: ModelRow, project: str, policy: Policy
) -> Iterator[Reason]:
    # An approval that was good when the serving version went out does not lapse under it.
    serving = cycles.current_deployment(session, project)
    as_of = serving.at if serving and serving.model_id == model.id else now()
    given = approvals.decisions(session, project, model.digest)
    tally = approvals.tally(given, policy, starter_of(model), as_of)
    for rejection in tally.rejected:
        yield Reason("rejected", f"{rejection.name} rejected the model: {rejection.reason}")
    if not tally.rejected and len(tally.approved) < policy.approvals:
        lapsed = "".join(f" The approval by {old.name} has expired." for old in tally.expired)
        yield Reason(
            "approval",
            f"Approvals: {len(tally.approved)} of the {policy.approvals} needed.{lapsed}",
        )
