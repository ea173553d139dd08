"""Using up a charge on a caller's own model: the claim, the lineage, and undoing a failure."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from dpops.accounting.mechanisms import DpSgd
from dpops.cycle.trained import Trained, unclaimed
from dpops.errors import InputError
from dpops.ledger import charges, models, parties
from dpops.ledger.evidence import TrainingAudit
from dpops.ledger.ledger import Charge, database_of
from dpops.ledger.tables import ChargeRow
from dpops.release.bundle import Bundle

Export = Callable[[str], Bundle]


def check_export(export: Export) -> None:
    try:
        export("")
    except (AssertionError, TypeError, ValueError) as error:
        raise InputError(f"The model cannot be exported as a SavedModel: {error}") from None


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
    database, started_from = database_of(charge.ledger), _state_digests(model, optimizer_state)
    with database.write() as session:
        unclaimed(charge, DpSgd, session)
        charges.claim(paid := session.get_one(ChargeRow, charge.id))
        ancestors = [
            ancestor
            for earlier in models.outside_cycles(session)
            if started_from & set(earlier.card.get("weights", ()))
            for ancestor in charges.descent(session, earlier.lineage)
        ]
        # Whoever is to receive this model receives all that shaped it.
        for receipt in paid.receipts:
            parties.receive(ancestors, receipt.party)
    with _undone_on_failure([*model.weights, *optimizer_state]):
        audit = train()
        card = {**card, "weights": sorted(_state_digests(model, optimizer_state) - started_from)}
        bundle = export(json.dumps({"budget": charge.budget, "charge": charge.id}, indent=2))
        with database.write() as session:
            stored = models.store(
                session,
                session.get_one(ChargeRow, charge.id),
                digest=bundle.digest,
                archive=bundle.archive,
                card=card,
                ancestors=[ancestor.id for ancestor in ancestors],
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


def _state_digests(model: Any, optimizer_state: Sequence[Any]) -> set[str]:
    """By these a later `fit` knows that it starts from this one's weights or momentum."""
    momentum = [variable for variable in optimizer_state if len(variable.shape)]
    return {hashlib.sha256(v.numpy().tobytes()).hexdigest() for v in [*model.weights, *momentum]}
