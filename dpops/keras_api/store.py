"""Using up a charge on a caller's own model: the claim, the lineage, and undoing a failure."""

import json
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from dpops.accounting.mechanisms import DpSgd
from dpops.gate.findings import UNKNOWN_START
from dpops.keras_api.trained_model import Trained, unclaimed
from dpops.learners.dp_sgd.lineage import find_origin
from dpops.learners.dp_sgd.starting_weights import starting_weights, state_digests
from dpops.ledger import charges, models, parties
from dpops.ledger.ledger import Charge, database_of
from dpops.ledger.stored_results import TrainingAudit
from dpops.ledger.tables import ChargeRow
from dpops.targets.artifact import Artifact

Export = Callable[[str], Artifact]


def train_and_store(
    model: Any,
    charge: Charge,
    *,
    optimizer_state: Sequence[Any],
    train: Callable[[], TrainingAudit | None],
    export: Export,
    card: dict[str, Any],
) -> Trained:
    """Claim the charge, call `train`, and store what `export` gives for the model's notes."""
    database, before = database_of(charge.ledger), state_digests(model, optimizer_state)
    with database.read() as session:
        origin = find_origin(session, starting_weights(model, optimizer_state))
    # It comes before the claim, so a caller who makes warnings errors keeps the charge.
    if origin.unknown:
        warnings.warn(UNKNOWN_START, stacklevel=3)
    with database.write() as session:
        unclaimed(charge, DpSgd, session)
        charges.claim(paid := session.get_one(ChargeRow, charge.id))
        # Whoever is to receive this model receives all that shaped it.
        for receipt in paid.receipts:
            parties.receive(
                charges.lineage_charges(session, sorted(origin.ancestors)), receipt.party
            )
    with _undone_on_failure([*model.weights, *optimizer_state]):
        audit = train()
        card = {**card, "weights": sorted(state_digests(model, optimizer_state) - before)}
        artifact = export(json.dumps({"budget": charge.budget, "charge": charge.id}, indent=2))
        with database.write() as session:
            stored = models.store(
                session,
                session.get_one(ChargeRow, charge.id),
                digest=artifact.digest,
                archive=artifact.archive,
                card=origin.on_card(card),
                ancestors=origin.ancestors,
                audit=audit,
            )
        return Trained(model, stored.digest, stored.epsilon, charge)


@contextmanager
def _undone_on_failure(variables: Sequence[Any]) -> Iterator[None]:
    """Weights that the ledger never stored would be missing from the ε of a later warm start."""
    before = [variable.numpy() for variable in variables]
    try:
        yield
    except BaseException:
        for variable, value in zip(variables, before, strict=True):
            variable.assign(value)
        raise
