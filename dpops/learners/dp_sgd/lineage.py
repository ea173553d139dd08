"""Finding the stored models whose weights a run starts from."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy.orm import Session

from dpops.learners.dp_sgd.starting_weights import StartingWeights, exported_digests
from dpops.ledger import models
from dpops.ledger.tables import ModelRow
from dpops.project.card import Card
from dpops.targets.artifact import Artifact

# By the model's digest. A stored model never changes, and reading its archive takes a while.
_read_from_archives: dict[str, set[str]] = {}


@dataclass(frozen=True)
class Origin:
    """The charges that paid for a run's starting weights, and whether some came from elsewhere."""

    ancestors: frozenset[int]
    unknown: bool

    def on_card(self, card: dict[str, Any]) -> dict[str, Any]:
        return {**card, "unknown_start": True} if self.unknown else card


def find_origin(session: Session, start: StartingWeights, card: Card | None = None) -> Origin:
    """`card` is that of a cycle's new model, which may name the model that it started from."""
    parents, known = [], set[str]()
    for model in models.every(session) if start.digests else []:
        if shared := start.digests & _weight_digests(model):
            parents.append(model)
            # An older cycle's own network may have brought the array along, and never trained it.
            if "weights" in model.card or model.card["architecture"].startswith("hidden ["):
                known |= shared
    if card and card.warm_start and (parent := models.with_digest(session, card.warm_start)):
        parents.append(parent)
    return Origin(
        frozenset(charge for parent in parents for charge in parent.lineage),
        bool(start.trained - known) or any(map(models.has_unknown_start, parents)),
    )


def _weight_digests(model: ModelRow) -> set[str]:
    """The arrays that the model's run changed. An older cycle lists none, so all of its count."""
    if "weights" in model.card:
        return set(model.card["weights"])
    if model.digest not in _read_from_archives:
        _read_from_archives[model.digest] = exported_digests(Artifact(model.digest, model.archive))
    return _read_from_archives[model.digest]
