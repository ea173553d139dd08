"""What a model's quality on held-out people says against a policy."""

from collections.abc import Iterator

from dpops.gate.verdict import Reason
from dpops.ledger import models
from dpops.ledger.stored_results import Comparison, Estimate, Measurement
from dpops.ledger.tables import DeploymentRow, ModelRow
from dpops.project.figures import FIGURES
from dpops.project.policy import Policy


def quality_objections(model: ModelRow, policy: Policy) -> Iterator[Reason]:
    measurement = models.latest_measurement(model)
    quality = measurement.quality if measurement else {}
    for name, figure in FIGURES.items():
        if (limit := getattr(policy, figure.gate_key)) is None:
            continue
        title, setting = (
            figure.title[0].upper() + figure.title[1:],
            f"{figure.gate_key} = {limit:g}",
        )
        if (found := quality.get(name)) is None:
            yield Reason("quality", f"{title} was not measured, and {setting} needs it.")
        elif not (found.value >= limit if figure.higher_is_better else found.value <= limit):
            yield Reason("quality", f"{title} on held-out people, {found}, misses {setting}.")


def certain_drop(comparison: Comparison) -> float:
    """How much worse than its reference the model is at the least, by the 95% interval."""
    found = comparison.difference
    return max(0.0, -found.high if FIGURES[comparison.figure].higher_is_better else found.low)


def gap_between(figure: str, before: Estimate, after: Estimate) -> float:
    """The gap by which one interval is worse than an earlier one. It is 0 while they overlap."""
    rises = FIGURES[figure].higher_is_better
    return max(0.0, before.low - after.high if rises else after.low - before.high)


def drop_objections(
    model: ModelRow, serving: DeploymentRow | None, policy: Policy
) -> Iterator[Reason]:
    """Hold a candidate to `max_quality_drop`. A model that has served before may serve again."""
    limit, measurement = policy.max_quality_drop, models.latest_measurement(model)
    if limit is None or serving is None or measurement is None or not measurement.finite:
        return
    if any(row.project == serving.project for row in model.deployments):
        return
    setting = f"max_quality_drop = {limit:g}"
    if (comparison := measurement.comparison) is None:
        text = f"The model was not compared with a model in service, and {setting} needs that."
        yield Reason("quality", text)
    elif certain_drop(comparison) > limit:
        yield Reason(
            "quality",
            f"The model is worse than model {comparison.reference[:12]} by more than {setting}: on "
            f"the same held-out people, its {FIGURES[comparison.figure].title} differs by "
            f"{comparison.difference.signed}.",
        )
    elif _lost_all_skill(
        measurement, models.latest_measurement(serving.model), comparison.figure, limit
    ):
        yield Reason(
            "quality",
            f"The model cannot be told from chance, and version {serving.version} was better on "
            f"its own data by more than {setting}. Check this delivery's labels and features.",
        )


def _lost_all_skill(
    now: Measurement, before: Measurement | None, figure: str, limit: float
) -> bool:
    """Whether the data is so broken that both models fail on it, which no comparison can show."""
    if not now.like_chance or before is None or before.like_chance or figure not in before.quality:
        return False
    return gap_between(figure, before.quality[figure], now.quality[figure]) > limit
