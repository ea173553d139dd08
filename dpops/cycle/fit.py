"""Training a caller's own Keras model under a charge."""

from functools import partial
from typing import Any

from dpops import arguments
from dpops.accounting.mechanisms import DpSgd
from dpops.audit.training import audit_training
from dpops.cycle import arrays
from dpops.cycle.claiming import check_export, train_and_store
from dpops.cycle.trained import Trained, unclaimed
from dpops.errors import InputError
from dpops.ledger.evidence import TrainingAudit
from dpops.ledger.ledger import Charge
from dpops.training.backend import keras
from dpops.training.checks import checked_step
from dpops.training.export import export_keras
from dpops.training.losses import RowLoss
from dpops.training.step import Learner
from dpops.training.trainer import Trainer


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
    export = partial(export_keras, model, shape)
    check_export(export)

    def train() -> TrainingAudit | None:
        trainer = Trainer(step, mechanism, public_people=people)
        return audit_training(trainer, trainer.train(rows, owners.owners, average=average))

    card = {
        "task": loss.task,
        "from_logits": loss.from_logits,
        "people": {"value": people, "low": people, "high": people},
    }
    state = model.optimizer.variables
    return train_and_store(
        model, charge, optimizer_state=state, train=train, export=export, card=card
    )


def _output_width(model: keras.Model, made_up: Any) -> int:
    try:
        outputs = model(made_up)
    except (ValueError, TypeError) as error:
        raise InputError(f"The model does not take rows of x's shape: {error}") from None
    if isinstance(outputs, list | tuple | dict):
        raise InputError("The model has several outputs. Give it one.")
    return int(outputs.shape[-1])
