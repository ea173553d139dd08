"""Finding the stored models whose weights a run starts from."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy.orm import Session

from dpops.ledger import models
from dpops.ledger.tables import ModelRow
from dpops.release.bundle import Bundle
from dpops.training.starting_weights import StartingWeights, exported_digests

# By the model's digest. A stored model never changes, and reading its archive takes a while.
_read_from_archives: dict[str, set[str]] = {}


@dataclass(frozen=True)
class Origin:
    """The charges that paid for a run's starting weights, and whether some came from elsewhere."""

    ancestors: frozenset[int]
    unknown: bool

    def on_card(self, card: dict[str, Any]) -> dict[str, Any]:
        return {**card, "unknown_start": True} if self.unknown else card


def origin_of(session: Session, start: StartingWeights, warm_start: str | None = None) -> Origin:
    """`warm_start` is the digest of a stored model that the run is known to start from."""
    stored = models.every(session) if start.digests else []
    parents = [model for model in stored if start.digests & _weight_digests(model)]
    known = {digest for parent in parents for digest in _weight_digests(parent)}
    if warm_start and (parent := models.with_digest(session, warm_start)):
        parents.append(parent)
    return Origin(
        frozenset(charge for parent in parents for charge in parent.lineage),
        bool(start.trained - known) or any(map(models.has_unknown_start, parents)),
    )


def _weight_digests(model: ModelRow) -> set[str]:
    """A caller's own model lists those that its run changed. A cycle's model lists none."""
    if "weights" in model.card:
        return set(model.card["weights"])
    if model.digest not in _read_from_archives:
        _read_from_archives[model.digest] = exported_digests(Bundle(model.digest, model.archive))
    return _read_from_archives[model.digest]
