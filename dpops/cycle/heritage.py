"""What the next model takes from earlier ones, and the charges that it thereby descends from."""

from dataclasses import dataclass

from sqlalchemy.orm import Session

from dpops.ledger import models
from dpops.ledger.tables import ModelRow
from dpops.project.card import Card, Encoding
from dpops.project.project import Project
from dpops.release import policies
from dpops.release.findings import audit_objections


@dataclass(frozen=True)
class Heritage:
    encoding: Encoding
    parent: ModelRow | None
    ancestors: frozenset[int]


def card_of(model: ModelRow) -> Card:
    return Card.model_validate(model.card)


def first_heritage(project: Project) -> Heritage:
    settings = project.settings
    encoding = Encoding(
        features=settings.features,
        label=settings.label,
        missing=settings.data.missing,
        listed_before_missing=True,
    )
    return Heritage(encoding, None, frozenset())


def heritage(session: Session, project: Project) -> Heritage:
    encoding = first_heritage(project).encoding
    earlier = models.of_project(session, project.name)
    ancestors: set[int] = set()

    # Oldest first: a range then brings the one charge that found it, not those that copied it.
    for model in reversed(earlier):
        found = card_of(model).encoding.found_ranges
        if ranges := {name: found[name] for name in encoding.without_range() if name in found}:
            encoding = encoding.model_copy(update={"found_ranges": encoding.found_ranges | ranges})
            ancestors.add(model.charge_id)

    policy = policies.in_force(session, project.name, project.settings.gate)
    for model in earlier if project.settings.training.warm_start else ():
        if _can_start(card_of(model), encoding, project):
            # An audit decides which model is the parent, so even one that failed has had a say.
            ancestors.update(model.lineage, (row.charge_id for row in model.measurements))
            if not any(audit_objections(model, policy)):
                return Heritage(encoding, model, frozenset(ancestors))
    return Heritage(encoding, None, frozenset(ancestors))


def _can_start(card: Card, encoding: Encoding, project: Project) -> bool:
    if card.architecture != project.architecture() or card.encoding.label != encoding.label:
        return False
    if not project.settings.model.build:
        return True
    # Only dpops's own networks are known to hold a row of their first weight for each input.
    same_ranges = (
        card.encoding.found_ranges == encoding.found_ranges and not encoding.without_range()
    )
    return card.encoding.features == encoding.features and same_ranges
