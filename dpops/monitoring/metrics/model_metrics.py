"""The metrics of each project's serving and newest models, and of the attack's trend."""

from collections import defaultdict
from collections.abc import Iterator

from sqlalchemy import func, or_, select
from sqlalchemy.orm import Session, joinedload
from sqlalchemy.orm.interfaces import LoaderOption

from dpops.gate.findings import findings
from dpops.gate.quality import certain_drop, gap_between
from dpops.ledger import models
from dpops.ledger.stored_results import Estimate, Measurement
from dpops.ledger.tables import (
    BudgetRow,
    ChargeRow,
    CycleRow,
    DeploymentRow,
    MeasurementRow,
    ModelRow,
    PolicyRow,
    ProjectRow,
    VerdictRow,
)
from dpops.monitoring import trend
from dpops.monitoring.metrics.names import Sample
from dpops.project.policy import Policy


def samples(session: Session) -> Iterator[Sample]:
    latest = select(func.max(PolicyRow.id)).group_by(PolicyRow.project)
    recorded = session.scalars(select(PolicyRow).where(PolicyRow.id.in_(latest)))
    policies = defaultdict(Policy, {r.project: Policy.from_ledger(r.policy) for r in recorded})
    yield from _serving(session, policies)
    yield from _newest(session, policies)
    yield from _trends(session)


def _eager_loads() -> tuple[LoaderOption, ...]:
    """Return options that load all that `findings` reads, so that it makes no further query."""
    return (
        joinedload(ModelRow.charge).joinedload(ChargeRow.budget).lazyload(BudgetRow.totals),
        joinedload(ModelRow.charge).lazyload(ChargeRow.entries),
        joinedload(ModelRow.measurements),
    )


def _serving(session: Session, policies: dict[str, Policy]) -> Iterator[Sample]:
    age = func.row_number().over(
        partition_by=DeploymentRow.project, order_by=DeploymentRow.version.desc()
    )
    ranked = select(DeploymentRow.id, age.label("age")).subquery()
    query = select(DeploymentRow, ModelRow).join(ModelRow).options(*_eager_loads())
    query = query.join(ranked, ranked.c.id == DeploymentRow.id).where(ranked.c.age <= 2)
    recent = defaultdict(list)
    for deployment, model in session.execute(query.order_by(ranked.c.age)).unique():
        recent[deployment.project].append((deployment, model))
    for project, ((deployment, model), *earlier) in recent.items():
        labels = {"project": project}
        yield "deployed_version", labels, deployment.version
        yield "last_deployment_timestamp_seconds", labels, deployment.at.timestamp()
        yield "model_epsilon", labels, model.epsilon
        yield "audit_failed", {**labels, "model": "serving"}, _failed(model, policies[project])
        yield from _change({**labels, "model": "serving"}, model)
        if (audit := models.training_audit(model)) and audit.canary_test:
            yield "model_canary_epsilon_lower_bound", labels, audit.canary_test.epsilon_lower_bound
            yield "model_canary_epsilon_charged", labels, audit.canary_test.epsilon_charged
        if not (measured := models.latest_measurement(model)):
            continue
        if measured.attack_auc:
            yield "model_attack_auc", labels, measured.attack_auc.value
        yield from _held_out(labels, measured)
        before = models.latest_measurement(earlier[0][1]) if earlier else None
        paired = measured.comparison
        for figure, estimate in measured.quality.items():
            yield "model_quality", {**labels, "figure": figure}, estimate.value
            if paired and earlier and paired.reference == earlier[0][1].digest:
                yield "model_quality_drop", {**labels, "figure": figure}, certain_drop(paired)
            elif before and figure in before.quality:
                drop = gap_between(figure, before.quality[figure], estimate)
                yield "model_quality_drop", {**labels, "figure": figure}, drop


def _held_out(labels: dict[str, str], measured: Measurement) -> Iterator[Sample]:
    """Yield the serving model's figures by subgroup, threshold and band of scores."""
    yield "model_like_chance", labels, measured.like_chance
    for group in measured.subgroups:
        if group.quality and group.value is not None:
            named = {"figure": group.figure, "column": group.column, "value": group.value}
            yield "model_subgroup_quality", labels | named, group.quality.value
    # Thresholds differ between models, so they are numbered, which keeps the series few.
    for step, cut in enumerate(measured.thresholds, 1):
        shares = {name: getattr(cut, name).value for name in ("flagged", "precision", "recall")}
        for figure, value in {"score": cut.score, **shares}.items():
            yield "model_threshold", labels | {"step": str(step), "figure": figure}, value
    for step, band in enumerate(measured.calibration, 1):
        for figure, estimate in band:
            yield (
                "model_calibration",
                labels | {"step": str(step), "figure": figure},
                estimate.value,
            )


def _change(labels: dict[str, str], model: ModelRow) -> Iterator[Sample]:
    if (measured := models.latest_measurement(model)) and (paired := measured.comparison):
        for end, value in paired.difference:
            yield "model_quality_change", labels | {"figure": paired.figure, "end": end}, value


def _failed(model: ModelRow, policy: Policy) -> bool:
    """Return whether any audit of the model has failed.

    This reads the findings and not the verdicts, because an audit after deployment records no
    verdict.
    """
    return any(finding.outcome == "fail" for finding in findings(model, policy))


def _newest(session: Session, policies: dict[str, Policy]) -> Iterator[Sample]:
    """Yield the metrics of each project's newest own model that has a verdict."""
    kind = VerdictRow.project, VerdictRow.model_id
    age = func.row_number().over(
        partition_by=VerdictRow.project, order_by=(VerdictRow.model_id.desc(), VerdictRow.id.desc())
    )
    asked = func.min(VerdictRow.at).filter(VerdictRow.outcome == "awaiting_approval")
    judged = (
        select(
            *kind,
            VerdictRow.outcome,
            age.label("age"),
            asked.over(partition_by=kind).label("asked"),
        )
        .select_from(VerdictRow)
        .join(ModelRow, ModelRow.id == VerdictRow.model_id)
        .join(ModelRow.charge)
        .outerjoin(CycleRow, CycleRow.id == ChargeRow.cycle_id)
        .join(ProjectRow, ProjectRow.name == VerdictRow.project)
        .where(ProjectRow.budget_id == ChargeRow.budget_id)
        .where(or_(CycleRow.id.is_(None), CycleRow.project == VerdictRow.project))
        .subquery()
    )
    query = select(judged.c.project, judged.c.outcome, judged.c.asked, ModelRow)
    query = query.join(ModelRow, ModelRow.id == judged.c.model_id).where(judged.c.age == 1)
    for project, outcome, since, model in session.execute(query.options(*_eager_loads())).unique():
        labels, waiting = {"project": project}, outcome == "awaiting_approval"
        yield "audit_failed", {**labels, "model": "newest"}, _failed(model, policies[project])
        yield from _change({**labels, "model": "newest"}, model)
        yield "approval_waiting", labels, waiting
        if waiting:
            yield "approval_requested_timestamp_seconds", labels, since.timestamp()


def _trends(session: Session) -> Iterator[Sample]:
    """Yield the result of `trend.of_project` for all projects, using one query."""
    age = func.row_number().over(partition_by=CycleRow.project, order_by=ModelRow.id.desc())
    ranked = (
        select(ModelRow.id, CycleRow.project, age.label("age"))
        .select_from(ModelRow)
        .join(ModelRow.charge)
        .join(ChargeRow.cycle)
        .subquery()
    )
    query = (
        select(ranked.c.project, ranked.c.id, MeasurementRow.figures["membership", "auc"])
        .join(MeasurementRow, MeasurementRow.model_id == ranked.c.id)
        .where(ranked.c.age <= trend.MAX_MODELS)
        .where(MeasurementRow.figures["extra"].as_boolean().is_not(True))
        .order_by(ranked.c.id, MeasurementRow.id)
    )
    aucs: dict[str, dict[int, object]] = defaultdict(dict)
    for project, model_id, auc in session.execute(query):
        aucs[project][model_id] = auc
    for project, by_model in aucs.items():
        found = trend.of_attacks([Estimate.model_validate(a) for a in by_model.values() if a])
        if found.change:
            yield "attack_auc_change", {"project": project}, found.change.value
            yield "attack_auc_rising", {"project": project}, found.outcome == "rising"
