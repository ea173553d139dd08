"""Finds the ranges, bins and weights that the next model reuses, and the charges behind them."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy.orm import Session

from dpops.gate import policies
from dpops.gate.findings import audit_objections, findings, training_passed_its_audits
from dpops.gate.quality import drop_objections
from dpops.learners.base import project_learner
from dpops.ledger import cycles, drifts, models
from dpops.ledger.tables import DeploymentRow, ModelRow
from dpops.project.card import TableCard
from dpops.project.policy import Policy
from dpops.project.project import Project
from dpops.project.schema import Bins, Schema

# Fixed, since the project's own limit may change between a cycle's charge and its training.
_STRONG_ATTACK = Policy(max_attack_auc=0.75)


@dataclass(frozen=True)
class WarmStart:
    """What a cycle starts from. `ancestors` are the charges that the new model's ε must cover."""

    schema: Schema
    parent: ModelRow | None
    ancestors: frozenset[int]


def load_card(model: ModelRow) -> TableCard:
    return TableCard.model_validate(model.card)


def cold_start(project: Project) -> WarmStart:
    settings = project.settings
    bins: dict[str, Bins] | None = {} if project_learner(project).uses_bins else None
    schema = Schema(**dict(settings.columns), found_bins=bins, listed_before_missing=True)
    if settings.synthetic:
        schema = schema.model_copy(update={"domains": {}})
    return WarmStart(schema, None, frozenset())


def find_warm_start(session: Session, project: Project) -> WarmStart:
    earlier = models.of_project(session, project.name)
    reused = _reused_domains if project.settings.synthetic else _reused_scales
    schema, ancestors = reused(cold_start(project).schema, earlier)
    policy = policies.in_force(session, project.name, project.settings.gate)
    learner, serving = project_learner(project), cycles.current_deployment(session, project.name)
    for model in earlier if project.settings.training.warm_start else ():
        card = load_card(model)
        alike = (card.architecture, card.table_schema.label) == (
            learner.architecture(),
            schema.label,
        )
        if alike and learner.can_start_from(card, schema):
            # Audits decide which model is the parent, so a failed one shapes the new model too.
            ancestors.update(model.lineage, (row.charge_id for row in model.measurements))
            if policy.max_quality_drop is not None and not model.deployments:
                ancestors.update(_compared_with(session, model, serving))
            if not any(
                [*audit_objections(model, policy), *drop_objections(model, serving, policy)]
            ):
                return WarmStart(schema, model, frozenset(ancestors))
    return WarmStart(schema, None, frozenset(ancestors))


def _reused_domains(schema: Schema, earlier: Sequence[ModelRow]) -> tuple[Schema, set[int]]:
    """Add the newest generator's domains, unless it leaks. Also return the charges behind them."""
    for model in earlier:
        if (its := load_card(model).table_schema).domains:
            # A domain holds text from the rows, so a strong attack rules it out too.
            outcomes = [found.outcome for found in findings(model, _STRONG_ATTACK)]
            sound = training_passed_its_audits(model) and "fail" not in outcomes
            ancestors = {*model.lineage, *(row.charge_id for row in model.measurements)}
            return schema.with_domains_of(its) if sound else schema, ancestors
    return schema, set()


def _reused_scales(schema: Schema, earlier: Sequence[ModelRow]) -> tuple[Schema, set[int]]:
    """Add the ranges and bins that earlier models found. Also return the charges behind them."""
    ancestors: set[int] = set()
    # Oldest first, so that a range or bins add only the charge that found them to the lineage.
    for model in reversed(earlier):
        its = load_card(model).table_schema
        waiting = [name for name in schema.provisional() if schema.means_the_same(name, its)]
        if (scaled := schema.with_scales_of(its)) != schema:
            ancestors.add(model.charge_id)
            schema = scaled if training_passed_its_audits(model) else schema
        if waiting:
            ancestors.update((model.charge_id, *(row.charge_id for row in model.measurements)))
            schema = schema.without_bins(_filled_in(model, waiting))
    return schema, ancestors


def _filled_in(model: ModelRow, names: Sequence[str]) -> list[str]:
    """The numbers in which the model's noised histograms show values other than zero."""
    from dpops.measure.drift_bins import shows_values

    card, profile = load_card(model), drifts.load_profile(model)
    return [
        counts.name
        for counts in (profile.counts if profile else ())
        if counts.kind == "feature" and counts.name in names
        if shows_values(counts, card.table_schema.range_of(counts.name), card.people)
    ]


def _compared_with(session: Session, model: ModelRow, serving: DeploymentRow | None) -> set[int]:
    """The charges of the other models that decide whether this one is too much worse."""
    found = (m.comparison.reference for m in models.measurements(model) if m.comparison)
    others = [*(models.with_digest(session, digest) for digest in found), serving and serving.model]
    return {
        charge
        for other in others
        if isinstance(other, ModelRow)
        for charge in (*other.lineage, *(row.charge_id for row in other.measurements))
    }
