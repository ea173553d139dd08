"""Everything about a model that would break the guarantee, found before any spend."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from dpops.errors import InputError, listing
from dpops.release.bundle import MOST_WEIGHTS
from dpops.training import clipping
from dpops.training.backend import keras, tf
from dpops.training.step import Batch, Learner, Step

_layers = keras.layers
# Layers with no weights of their own to train, which treat each row by itself.
_ROW_WISE = {
    *(_layers.InputLayer, _layers.Identity, _layers.Flatten, _layers.Reshape, _layers.Dropout),
    *(_layers.Activation, _layers.ReLU, _layers.LeakyReLU, _layers.ELU, _layers.Softmax),
    *(_layers.Add, _layers.Subtract, _layers.Multiply, _layers.Average, _layers.Concatenate),
    *(_layers.Rescaling, _layers.UnitNormalization, _layers.GlobalAveragePooling1D),
    _layers.Normalization,
}
_WHEN_FROZEN = {_layers.BatchNormalization, _layers.LayerNormalization}
_PROBE_ROWS = 8


def checked_step(learner: Learner, made_up: Batch, clip_norm: float) -> Step:
    """The learner's step, once it has run on made-up rows. The weights are left as they were."""
    problems = list(_model_problems(learner.model))
    try:
        if not problems and _mixes_rows(learner, made_up):
            problems.append(
                "One row's loss depends on the other rows of its batch. Remove whatever in the "
                "model, an activation or the loss works along the first axis."
            )
        if not problems:
            step = Step(learner, made_up, clip_norm)
            step.gradient(made_up, noise_multiplier=1.0, divisor=1.0)
            return step
    except InputError:
        raise
    except (ValueError, TypeError, tf.errors.OpError) as error:
        problems.append(f"A step on made-up rows failed: {error}")
    raise listing("This model cannot be trained privately:", problems)


def _model_problems(model: keras.Model) -> Iterator[str]:
    for layer in clipping.layers_of(model):
        named = f'{type(layer).__name__} "{layer.name}"'
        if layer.compute_dtype != "float32" and not isinstance(layer, _layers.InputLayer):
            yield f"{named} computes in {layer.compute_dtype}, which clips inexactly. Use float32."
        if layer.activity_regularizer is not None:
            yield f"{named} has an activity regularizer. Use a kernel regularizer."
        if problem := _layer_problem(layer):
            yield f"{named} {problem}"
    if not model.trainable_variables:
        yield "It has no trainable weights."
    if model.count_params() > MOST_WEIGHTS:
        yield f"It has more than {MOST_WEIGHTS:,} weights, the most that the ledger stores."


def _layer_problem(layer: keras.Layer) -> str | None:
    kind = type(layer)
    if kind is keras.Sequential or kind.__module__ == "keras.src.models.functional":
        return None
    if kind is _layers.Dense:
        plain = not layer.lora_enabled and layer.quantization_mode is None
        return None if plain else "uses LoRA or quantization. Use a plain Dense layer."
    if kind is _layers.BatchNormalization and layer.trainable:
        return (
            "mixes rows and keeps exact statistics. Remove it, or freeze it with trainable=False."
        )
    if kind is _layers.Normalization and layer.input_mean is None:
        return "holds exact statistics from adapt(). Give it a public mean and variance."
    if kind is _layers.Dropout and layer.noise_shape is not None:
        return "has a noise_shape. Remove that argument."
    if kind in _ROW_WISE or (kind in _WHEN_FROZEN and not layer.trainable):
        return None
    if hasattr(layer, "adapt"):
        return "may hold exact statistics from adapt(). Prepare the inputs from public values."
    return (
        "is not supported. Build a Sequential or functional model from Dense layers, "
        "activations, Dropout and merges."
    )


def _mixes_rows(learner: Learner, made_up: Batch) -> bool:
    """Training would see each row alone, and so would not train the model that was meant."""

    def losses(batch: Batch) -> NDArray[np.float32]:
        outputs = learner.model(learner.widen(*map(tf.constant, batch.inputs)), training=False)
        return np.asarray(learner.loss(tf.constant(batch.labels), outputs))

    together = losses(made_up[:_PROBE_ROWS])
    alone = np.concatenate([losses(made_up[i : i + 1]) for i in range(_PROBE_ROWS)])
    if together.shape != alone.shape:
        return True
    return not np.allclose(together, alone, rtol=1e-3, atol=1e-5, equal_nan=True)
