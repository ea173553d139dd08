"""Training a caller's own Keras model under a charge."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dpops import arguments
from dpops.accounting.mechanisms import DpSgd
from dpops.cycle import arrays
from dpops.cycle.trained import Trained, unclaimed
from dpops.errors import InputError
from dpops.ledger import charges, models
from dpops.ledger.ledger import Charge, database_of
from dpops.ledger.tables import ChargeRow
from dpops.training import trainer
from dpops.training.backend import keras
from dpops.training.checks import checked_step
from dpops.training.export import export_keras
from dpops.training.losses import RowLoss
from dpops.training.step import Learner


def fit(
    model: keras.Model,
    x: Any,
    y: Any,
    *,
    charge: Charge,
    people: int,
    clip_norm: float = 1.0,
    person: Any = None,
    average: bool = False,
) -> Trained:
    """Train a compiled model in place, with the sampling, noise and steps that were charged.

    `people` is a public estimate of how many people there are, and scales the gradient. `person`
    gives each row's id, and without it each row counts as a person. With `average`, the model
    ends as the mean of its weights over the second half of the steps.

    The guarantee is void if `people` is an exact count, if one person has several rows and
    `person` is left out, or if the starting weights, the scaling of `x` or any setting was
    computed from these people's data outside dpops.

    A refusal leaves the charge usable. Once training starts, the charge is claimed, and a fit
    that is interrupted puts the model back as it was.
    """
    people = arguments.whole_number("people", people, 1, 10**12)
    clip_norm = arguments.number("clip_norm", clip_norm, 1e-6, 1e6)
    mechanism = unclaimed(charge, DpSgd)
    if not isinstance(model, keras.Model) or not getattr(model, "compiled", False):
        raise InputError("fit needs a compiled Keras 3 model: call model.compile first.")
    if model.loss is None or model.optimizer is None:
        raise InputError("Compile the model with a loss and an optimizer.")
    rows, owners = arrays.as_rows(x, y, person)
    made_up, loss = arrays.made_up_like(rows), RowLoss.of(model.loss)
    arrays.check_labels(rows, loss, _output_width(model, made_up.inputs[0]))
    step = checked_step(Learner(model, loss, model.optimizer), made_up, clip_norm)
    shape = rows.inputs[0].shape[1:]
    _check_export(model, shape)

    database, started_from = database_of(charge.ledger), _state_digests(model)
    with database.write() as session:
        unclaimed(charge, DpSgd, session)
        charges.claim(session.get_one(ChargeRow, charge.id))
    with _undone_on_failure(model):
        trainer.train(step, rows, owners, mechanism, public_people=people, average=average)
        card = {
            "task": loss.task,
            "from_logits": loss.from_logits,
            "people": {"value": people, "low": people, "high": people},
            "weights": sorted(_state_digests(model) - started_from),
        }
        return _store(model, shape, charge, card, started_from)


def _store(
    model: keras.Model,
    shape: tuple[int, ...],
    charge: Charge,
    card: dict[str, Any],
    started_from: set[str],
) -> Trained:
    notes = json.dumps({"budget": charge.budget, "charge": charge.id}, indent=2)
    bundle = export_keras(model, shape, notes)
    with database_of(charge.ledger).write() as session:
        paid = session.get_one(ChargeRow, charge.id)
        ancestors = {
            ancestor
            for earlier in models.outside_cycles(session)
            if earlier.charge.budget is paid.budget and started_from & set(earlier.card["weights"])
            for ancestor in earlier.lineage
        }
        stored = models.store(
            session,
            paid,
            digest=bundle.digest,
            archive=bundle.archive,
            card=card,
            ancestors=ancestors,
        )
    return Trained(model, stored.digest, stored.epsilon, charge)


def _output_width(model: keras.Model, made_up: Any) -> int:
    try:
        outputs = model(made_up)
    except (ValueError, TypeError) as error:
        raise InputError(f"The model does not take rows of x's shape: {error}") from None
    if isinstance(outputs, list | tuple | dict):
        raise InputError("The model has several outputs. Give it one.")
    return int(outputs.shape[-1])


def _check_export(model: keras.Model, shape: tuple[int, ...]) -> None:
    try:
        export_keras(model, shape, "")
    except (AssertionError, TypeError, ValueError) as error:
        raise InputError(f"The model cannot be exported as a SavedModel: {error}") from None


@contextmanager
def _undone_on_failure(model: keras.Model) -> Iterator[None]:
    """Weights that the ledger never stored would be missing from the ε of a later warm start."""
    variables = [*model.weights, *model.optimizer.variables]
    before = [variable.numpy() for variable in variables]
    try:
        yield
    except BaseException:
        for variable, value in zip(variables, before, strict=True):
            variable.assign(value)
        raise


def _state_digests(model: keras.Model) -> set[str]:
    """By these a later `fit` knows that it starts from this one's weights or momentum."""
    momentum = [variable for variable in model.optimizer.variables if variable.ndim]
    return {hashlib.sha256(v.numpy().tobytes()).hexdigest() for v in [*model.weights, *momentum]}
