"""What the next model takes from earlier ones, and the charges that it thereby descends from."""

from dataclasses import dataclass

from sqlalchemy.orm import Session

from dpops.gate import policies
from dpops.gate.findings import audit_objections
from dpops.ledger import models
from dpops.ledger.tables import ModelRow
from dpops.project.card import Card
from dpops.project.project import Project
from dpops.project.schema import Schema


@dataclass(frozen=True)
class WarmStart:
    schema: Schema
    parent: ModelRow | None
    ancestors: frozenset[int]


def load_card(model: ModelRow) -> Card:
    return Card.model_validate(model.card)


def cold_start(project: Project) -> WarmStart:
    settings = project.settings
    schema = Schema(
        features=settings.features,
        label=settings.label,
        missing=settings.data.missing,
        listed_before_missing=True,
    )
    return WarmStart(schema, None, frozenset())


def find_warm_start(session: Session, project: Project) -> WarmStart:
    schema = cold_start(project).schema
    earlier = models.of_project(session, project.name)
    ancestors: set[int] = set()

    # Oldest first: a range then brings the one charge that found it, not those that copied it.
    for model in reversed(earlier):
        found = load_card(model).table_schema.found_ranges
        if ranges := {name: found[name] for name in schema.without_range() if name in found}:
            schema = schema.model_copy(update={"found_ranges": schema.found_ranges | ranges})
            ancestors.add(model.charge_id)

    policy = policies.in_force(session, project.name, project.settings.gate)
    for model in earlier if project.settings.training.warm_start else ():
        if _can_start(load_card(model), schema, project):
            # An audit decides which model is the parent, so even one that failed has had a say.
            ancestors.update(model.lineage, (row.charge_id for row in model.measurements))
            if not any(audit_objections(model, policy)):
                return WarmStart(schema, model, frozenset(ancestors))
    return WarmStart(schema, None, frozenset(ancestors))


def _can_start(card: Card, schema: Schema, project: Project) -> bool:
    if card.architecture != project.architecture() or card.table_schema.label != schema.label:
        return False
    if not project.settings.model.build:
        return True
    # Only dpops's own networks are known to hold a row of their first weight for each input.
    same_ranges = (
        card.table_schema.found_ranges == schema.found_ranges and not schema.without_range()
    )
    return card.table_schema.features == schema.features and same_ranges
