"""Finds the stored models whose weights a run starts from."""

from sqlalchemy.orm import Session

from dpops.learners.base import Origin
from dpops.learners.dp_sgd.starting_weights import StartingWeights, exported_digests
from dpops.ledger import models
from dpops.ledger.tables import ModelRow
from dpops.project.card import Card
from dpops.targets.artifact import Artifact

# A cache by model digest. A stored model never changes, and reading its archive is slow.
_digest_cache: dict[str, set[str]] = {}


def find_origin(session: Session, start: StartingWeights) -> Origin:
    """Find the stored models that trained any of these starting weights."""
    parents, known = [], set[str]()
    for model in models.every(session) if start.digests else []:
        if shared := start.digests & _weight_digests(model):
            parents.append(model)
            # On an old card with no "weights", a user's network may have come with the array.
            if "weights" in model.card or model.card["architecture"].startswith("hidden ["):
                known |= shared
    return Origin(
        frozenset(charge for parent in parents for charge in parent.lineage),
        bool(start.trained - known) or any(map(models.has_unknown_start, parents)),
    )


def _weight_digests(model: ModelRow) -> set[str]:
    """Return the digests of the arrays that the model's training changed.

    Older DP-SGD cards list none, so every array in such a model's archive counts.
    """
    card = Card.model_validate(model.card)
    if card.weights is not None or card.learner != "dp_sgd":
        return set(card.weights or ())
    if model.digest not in _digest_cache:
        _digest_cache[model.digest] = exported_digests(Artifact.from_row(model))
    return _digest_cache[model.digest]
