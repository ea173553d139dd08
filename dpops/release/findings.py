"""What a model's stored measurements say against a policy."""

import math
from collections.abc import Iterator

from dpops.ledger import models
from dpops.ledger.evidence import Estimate
from dpops.ledger.tables import ModelRow
from dpops.project.policy import Policy
from dpops.release.verdict import Reason

WIDEST_INTERVAL = 0.2


def most_attack_auc(epsilon: float, delta: float) -> float:
    """No membership attack on an (ε, δ)-private model has a higher AUC."""
    return min(1.0, 1 / (1 + math.exp(-epsilon)) + 2 * delta)


def audit_objections(model: ModelRow, policy: Policy) -> Iterator[Reason]:
    """Every measurement counts, so that measuring again cannot bury a failure."""
    measurements = models.measurements(model)
    if not measurements:
        yield Reason("no_audit", "The model has not been measured and audited.")
    elif not all(measurement.finite for measurement in measurements):
        yield Reason("not_finite", "The model's weights hold NaN or infinity.")
    else:
        attacks = [m.attack_auc for m in measurements if m.attack_auc]
        yield from _attack_objections(attacks, model, policy)


def _attack_objections(
    attacks: list[Estimate], model: ModelRow, policy: Policy
) -> Iterator[Reason]:
    allowed = most_attack_auc(model.epsilon, model.charge.budget.delta)
    ceilings = {
        f"max_attack_auc = {policy.max_attack_auc:g}": policy.max_attack_auc,
        f"the {allowed:.3f} that the model's ε = {model.epsilon:.3g} allows": allowed,
    }
    for attack in attacks:
        for name, ceiling in ceilings.items():
            if attack.low > ceiling:
                yield Reason(
                    "audit_failed", f"The membership attack's AUC, {attack}, is above {name}."
                )
    if policy.allow_inconclusive or any(a.high - a.low <= WIDEST_INTERVAL for a in attacks):
        return
    yield Reason(
        "audit_inconclusive",
        f"The membership audit is inconclusive: its interval is wider than {WIDEST_INTERVAL}. "
        "It needs more people or a larger share of the budget; allow_inconclusive = true under "
        "[gate] accepts it as it is.",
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
