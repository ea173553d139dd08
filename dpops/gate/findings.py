"""What a model's stored audits say against a policy."""

import math
from collections.abc import Iterator, Sequence

from dpops.audit.attacks import WIDEST_INTERVAL
from dpops.gate.verdict import Finding, Reason
from dpops.learners.base import AUDITS, required_audits
from dpops.ledger import models
from dpops.ledger.stored_results import Check, Membership, TrainingAudit
from dpops.ledger.tables import ModelRow
from dpops.project.card import Card
from dpops.project.policy import Policy

UNKNOWN_START = (
    "Training began from weights that seem to have been trained outside this ledger. The model's ε "
    "does not cover any data that they were trained on, so it holds only if that data was public."
)
_REMEDY = "allow_inconclusive = true under [gate] accepts it as it is."


def most_attack_auc(epsilon: float, delta: float) -> float:
    """The highest AUC that any membership attack can reach on an (ε, δ)-private model."""
    return min(1.0, 1 / (1 + math.exp(-epsilon)) + 2 * delta)


def judge_attacks(
    found: Membership, max_attack_auc: float, epsilon: float | None, delta: float
) -> Finding:
    """Judge the attacks against the policy's limit and, if one is claimed, the model's ε."""
    text = f"the best attack's AUC is {found.auc}"
    allowed = None if epsilon is None else most_attack_auc(epsilon, delta)
    if found.auc.low > max_attack_auc:
        return Finding("attacks", "fail", f"{text}, above max_attack_auc = {max_attack_auc:g}")
    if allowed and found.certain_auc > allowed:
        return Finding(
            "attacks", "fail", f"{text}, above the {allowed:.3f} that the model's ε allows"
        )
    if epsilon is not None and found.certain_epsilon > epsilon:
        text = f"an attack shows ε ≥ {found.certain_epsilon:.3g}, above the model's {epsilon:.3g}"
        return Finding("attacks", "fail", text)
    loss = next((attack.auc for attack in found.attacks if attack.name == "loss"), None)
    if loss and loss.high < 1 - max_attack_auc:
        text = f"members have the higher losses, with an AUC of {loss}: are the groups swapped?"
        return Finding("attacks", "inconclusive", text)
    if found.auc.high - found.auc.low > WIDEST_INTERVAL:
        text += f", an interval wider than {WIDEST_INTERVAL}: there are too few people to tell"
        return Finding("attacks", "inconclusive", text)
    return Finding("attacks", "pass", text + (f"; its ε allows {allowed:.3f}" if allowed else ""))


def findings(model: ModelRow, policy: Policy) -> list[Finding]:
    """Judge each of the model's audits, and list any caveat.

    An audit that ran always counts. One that did not is missing if the model's learner must pass
    it, and every audit is missing if the learner is unknown.
    """
    card, audit = Card.model_validate(model.card), models.training_audit(model) or TrainingAudit()
    required = required_audits(card.learner, in_cycle=model.charge.cycle_id is not None)
    if required is None:
        text = f'this version of dpops does not know the learner "{card.learner}". Upgrade dpops'
        return [Finding(kind, "missing", text) for kind in AUDITS]
    found = [_of_attacks(model, policy)]
    for kind, title, checks in (
        ("canaries", "canaries", audit.canaries),
        ("trainer", "direct checks", audit.direct),
    ):
        if checks:
            found.append(_of_checks(kind, checks))
        elif kind in required:
            found.append(Finding(kind, "missing", f"{title} did not run"))
        else:
            text = f"{title} cannot run in {card.learner}'s trainer"
            found.append(Finding(kind, "not_applicable", text))
    return found + [Finding("start", "caveat", UNKNOWN_START)] * card.unknown_start


def training_passed_its_audits(model: ModelRow) -> bool:
    """Whether its canaries and direct checks found no fault. If not, its ε may not hold."""
    of_training = (found for found in findings(model, Policy()) if found.kind != "attacks")
    return all(found.outcome not in ("fail", "missing") for found in of_training)


def _of_attacks(model: ModelRow, policy: Policy) -> Finding:
    """Judge all measurements of the model, so that measuring again cannot hide a failure."""
    delta, judged = model.charge.budget.delta, []
    for measurement in reversed(models.measurements(model)):
        if measurement.membership:
            found = judge_attacks(
                measurement.membership, policy.max_attack_auc, model.epsilon, delta
            )
            if found.outcome == "fail" or not measurement.extra:
                judged.append(found)
    missing = Finding("attacks", "missing", "the model has not been measured and attacked")
    return min(
        judged, key=lambda f: ("fail", "pass", "inconclusive").index(f.outcome), default=missing
    )


def _of_checks(kind: str, checks: Sequence[Check]) -> Finding:
    if failed := [check for check in checks if check.passed is False]:
        return Finding(kind, "fail", _described(failed))
    if unclear := [check for check in checks if check.passed is None]:
        return Finding(kind, "inconclusive", _described(unclear))
    if kind == "canaries":
        return Finding(kind, "pass", checks[0].detail)
    return Finding(kind, "pass", ", ".join(check.name for check in checks) + " are as charged")


def _described(checks: Sequence[Check]) -> str:
    return "; ".join(f"{check.name}: {check.detail}" for check in checks)


def audit_objections(model: ModelRow, policy: Policy) -> Iterator[Reason]:
    if not all(measurement.finite for measurement in models.measurements(model)):
        yield Reason("not_finite", "The model's weights hold NaN or infinity.")
        return
    for finding in findings(model, policy):
        audit = (
            f"The audit by {finding.kind}" if finding.kind != "trainer" else "The trainer's audit"
        )
        if finding.outcome == "missing":
            yield Reason("no_audit", f"{audit} is missing: {finding.text}.")
        elif finding.outcome == "fail":
            yield Reason("audit_failed", f"{audit} failed: {finding.text}.")
        elif finding.outcome == "inconclusive" and not policy.allow_inconclusive:
            yield Reason(
                "audit_inconclusive", f"{audit} is inconclusive: {finding.text}. {_REMEDY}"
            )
