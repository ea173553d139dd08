"""Finding the stored models whose weights a run starts from."""

from sqlalchemy.orm import Session

from dpops.learners.base import Origin
from dpops.learners.dp_sgd.starting_weights import StartingWeights, exported_digests
from dpops.ledger import models
from dpops.ledger.tables import ModelRow
from dpops.targets.artifact import Artifact

# By the model's digest. A stored model never changes, and reading its archive takes a while.
_read_from_archives: dict[str, set[str]] = {}


def find_origin(session: Session, start: StartingWeights) -> Origin:
    """Find the stored models that trained any of these starting weights."""
    parents, known = [], set[str]()
    for model in models.every(session) if start.digests else []:
        if shared := start.digests & _weight_digests(model):
            parents.append(model)
            # An older cycle's own network may have brought the array along, and never trained it.
            if "weights" in model.card or model.card["architecture"].startswith("hidden ["):
                known |= shared
    return Origin(
        frozenset(charge for parent in parents for charge in parent.lineage),
        bool(start.trained - known) or any(map(models.has_unknown_start, parents)),
    )


def _weight_digests(model: ModelRow) -> set[str]:
    """The arrays that the model's run changed. An older cycle lists none, so all of its count."""
    if "weights" in model.card:
        return set(model.card["weights"])
    if model.digest not in _read_from_archives:
        _read_from_archives[model.digest] = exported_digests(Artifact.from_row(model))
    return _read_from_archives[model.digest]
