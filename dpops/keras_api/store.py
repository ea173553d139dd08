"""Claims a charge, trains a caller's model and stores it with its lineage."""

import json
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from sqlalchemy.orm import Session

from dpops.gate.findings import UNKNOWN_START
from dpops.keras_api.trained_model import Trained
from dpops.learners.dp_sgd.lineage import find_origin
from dpops.learners.dp_sgd.starting_weights import starting_weights, state_digests
from dpops.ledger import models
from dpops.ledger.ledger import Charge, database_of
from dpops.ledger.spending import claim_then_run
from dpops.ledger.stored_results import TrainingAudit
from dpops.ledger.tables import ChargeRow
from dpops.project.card import ArrayCard
from dpops.targets.artifact import Artifact

Export = Callable[[str], Artifact]


def train_and_store(
    model: Any,
    charge: Charge,
    *,
    optimizer_state: Sequence[Any],
    train: Callable[[], TrainingAudit | None],
    export: Export,
    card: ArrayCard,
) -> Trained:
    """Claim the charge, call `train`, and store the exported model in the ledger.

    `export` takes the JSON notes to embed in the artifact. If anything fails, the model's weights
    and `optimizer_state` are restored.
    """
    database, before = database_of(charge.ledger), state_digests(model, optimizer_state)
    with database.read() as session:
        origin = find_origin(session, starting_weights(model, optimizer_state))
    # Warn before the claim, so that a caller who treats warnings as errors keeps the charge.
    if origin.unknown:
        warnings.warn(UNKNOWN_START, stacklevel=3)

    def compute() -> tuple[TrainingAudit | None, Artifact]:
        return train(), export(json.dumps({"budget": charge.budget, "charge": charge.id}, indent=2))

    def store(
        session: Session, paid: ChargeRow, result: tuple[TrainingAudit | None, Artifact]
    ) -> Trained:
        (audit, artifact), changed = result, state_digests(model, optimizer_state) - before
        stored = models.store(
            session,
            paid,
            digest=artifact.digest,
            archive=artifact.archive,
            card=card.to_json() | {"weights": sorted(changed), "unknown_start": origin.unknown},
            ancestors=origin.ancestors,
            audit=audit,
        )
        return Trained(model, stored.digest, stored.epsilon, charge)

    with _undone_on_failure([*model.weights, *optimizer_state]):
        return claim_then_run(
            database, charge.id, ancestors=origin.ancestors, compute=compute, store=store
        )


@contextmanager
def _undone_on_failure(variables: Sequence[Any]) -> Iterator[None]:
    """Restore the variables if the block raises.

    The ledger cannot recognise weights that it never stored, so a later warm start from them would
    report an ε that leaves out this charge.
    """
    before = [variable.numpy() for variable in variables]
    try:
        yield
    except BaseException:
        for variable, value in zip(variables, before, strict=True):
            variable.assign(value)
        raise
