"""What a model's stored evidence says against a policy."""

import math
from collections.abc import Iterator, Sequence

from dpops.gate.verdict import Finding, Reason
from dpops.ledger import models
from dpops.ledger.stored_results import Check, Membership
from dpops.ledger.tables import ModelRow
from dpops.project.policy import Policy

WIDEST_INTERVAL = 0.2
UNKNOWN_START = (
    "Training began from weights that seem to have been trained outside this ledger. The model's ε "
    "does not cover any data that they were trained on, so it holds only if that data was public."
)
_REMEDY = "allow_inconclusive = true under [gate] accepts it as it is."


def most_attack_auc(epsilon: float, delta: float) -> float:
    """No membership attack on an (ε, δ)-private model has a higher AUC."""
    return min(1.0, 1 / (1 + math.exp(-epsilon)) + 2 * delta)


def judge_attacks(
    found: Membership, max_attack_auc: float, epsilon: float | None, delta: float
) -> Finding:
    """`epsilon` is what the model is said to have, if anything."""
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
    """The three kinds of evidence, and any caveat. Another library's trainer gives only one."""
    audit, trainer = models.training_audit(model), model.card.get("trainer")
    if audit:
        of_training = [_of_checks("canaries", audit.canaries), _of_checks("trainer", audit.direct)]
    else:
        why = f"cannot run in {trainer}'s trainer" if trainer else "did not run"
        of_training = [
            Finding("canaries", "not_applicable" if trainer else "missing", f"canaries {why}"),
            Finding("trainer", "not_applicable" if trainer else "missing", f"direct checks {why}"),
        ]
    caveats = [Finding("start", "caveat", UNKNOWN_START)] if models.has_unknown_start(model) else []
    return [_of_attacks(model, policy), *of_training, *caveats]


def _of_attacks(model: ModelRow, policy: Policy) -> Finding:
    """Every measurement counts, so that measuring again cannot bury a failure."""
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
        return Finding(kind, "fail", _told(failed))
    if unclear := [check for check in checks if check.passed is None]:
        return Finding(kind, "inconclusive", _told(unclear))
    if kind == "canaries":
        return Finding(kind, "pass", checks[0].detail)
    return Finding(kind, "pass", ", ".join(check.name for check in checks) + " are as charged")


def _told(checks: Sequence[Check]) -> str:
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


def quality_objections(model: ModelRow, policy: Policy) -> Iterator[Reason]:
    measurement = models.latest_measurement(model)
    quality = measurement.quality if measurement else {}
    for figure, title, key, limit in (
        ("auc", "AUC", "min_auc", policy.min_auc),
        ("accuracy", "Accuracy", "min_accuracy", policy.min_accuracy),
        ("mae", "Mean absolute error", "max_mae", policy.max_mae),
    ):
        if limit is None:
            continue
        if (found := quality.get(figure)) is None:
            yield Reason("quality", f"{title} was not measured, and {key} = {limit:g} needs it.")
        elif not (found.value >= limit if key.startswith("min") else found.value <= limit):
            yield Reason(
                "quality", f"{title} on held-out people, {found}, misses {key} = {limit:g}."
            )
