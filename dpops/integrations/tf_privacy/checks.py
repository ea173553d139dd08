"""Checks, before any charge, that a Keras 2 model can be trained at the computed privacy cost."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from dpops.errors import InputError, error_listing
from dpops.integrations.tf_privacy.library import keras2, tf, tfp
from dpops.integrations.tf_privacy.schedule import Schedule
from dpops.integrations.tf_privacy.settings import PrivacySettings
from dpops.learners.dp_sgd.losses import RowLoss
from dpops.targets.artifact import MAX_WEIGHTS


def _attributes(module: Any, names: str) -> list[Any]:
    return [getattr(module, name) for name in names.split()]


# All of these treat each row by itself, and none grows fast enough to overflow on bounded rows.
_LAYERS = _attributes(
    keras2.layers,
    "InputLayer Dense Conv1D Conv2D MaxPooling1D MaxPooling2D AveragePooling1D AveragePooling2D "
    "GlobalAveragePooling1D GlobalAveragePooling2D Flatten Reshape Dropout Activation ReLU "
    "LeakyReLU Softmax Add Subtract Average Concatenate Rescaling Normalization "
    "LayerNormalization BatchNormalization",
)
_ACTIVATIONS = _attributes(
    keras2.activations, "linear relu elu selu gelu swish softplus tanh sigmoid softmax"
)
_LOSSES = _attributes(
    keras2.losses,
    "binary_crossentropy categorical_crossentropy sparse_categorical_crossentropy "
    "mean_squared_error mean_absolute_error huber",
)
_REDUCTION = keras2.losses.Reduction


def checked_loss(model: Any) -> RowLoss:
    """Return the model's loss as a `RowLoss`, or raise `InputError` if it is unsupported."""
    loss = keras2.losses.get(model.loss) if isinstance(model.loss, str) else model.loss
    stock = type(loss).__module__ == keras2.losses.Huber.__module__
    function: Any = getattr(loss, "fn", None) if stock else loss
    if function not in _LOSSES:
        raise InputError("Use one of Keras's cross-entropy, squared, absolute or Huber losses.")
    options = getattr(loss, "_fn_kwargs", {})
    if options.get("axis", -1) not in (-1, 1) or options.get("ignore_class") is not None:
        raise InputError("The loss's axis or ignore_class mixes rows. Remove that argument.")
    return RowLoss(function, function.__name__, bool(getattr(loss, "from_logits", False)))


def check_model(model: Any, settings: PrivacySettings, schedule: Schedule) -> None:
    """Raise an `InputError` that lists every problem with the model and its layers."""
    if not model._is_graph_network:
        raise InputError("Give the model an Input layer, or an input_shape on its first layer.")
    problems = list(_model_problems(model, settings, schedule))
    nodes = [node for level in model._nodes_by_depth.values() for node in level]
    for layer, calls in Counter(node.layer for node in nodes).items():
        found = _layer_problem(layer)
        if not found and settings.path == "fast model":
            found = _fast_clipping_problem(layer, calls, model._layer_registry)
        if found:
            problems.append(f'{type(layer).__name__} "{layer.name}" {found}')
    if problems:
        raise error_listing("This model cannot be trained privately:", problems)


def _model_problems(model: Any, settings: PrivacySettings, schedule: Schedule) -> Iterator[str]:
    if len(model.inputs) != 1 or len(model.outputs) != 1 or model.outputs[0].shape.rank != 2:
        yield "Give it one input, and one output with a vector for each row."
    if not model.trainable_variables:
        yield "It has no trainable weights."
    if model.count_params() > MAX_WEIGHTS:
        yield f"It has more than {MAX_WEIGHTS:,} weights, the most that the ledger stores."
    if model._distribution_strategy or tf.distribute.has_strategy():
        yield "It is under a distribution strategy. Build and train it outside the scope."
    if model.compiled_loss._user_loss_weights is not None:
        yield "It has loss_weights, which fast clipping applies after the clip. Remove them."
    reduction = getattr(model.loss, "reduction", None)
    if settings.path == "fast model":
        if reduction not in (_REDUCTION.AUTO, _REDUCTION.SUM_OVER_BATCH_SIZE):
            yield "Fast clipping needs a loss object with its default reduction."
    elif settings.path != "model":
        if reduction != _REDUCTION.NONE and (schedule.poisson or settings.microbatches != 1):
            yield (
                "The loss gives one value for a whole batch, so the optimizer cannot clip rows. "
                "Give it reduction=tf.keras.losses.Reduction.NONE."
            )
        if model.losses:
            yield (
                "A DP optimizer would clip a regularizer with every row, padding included. "
                "Remove it, or use DPModel."
            )


def _layer_problem(layer: Any) -> str | None:
    kind, layers = type(layer), keras2.layers
    if kind not in _LAYERS:
        return (
            "is not supported. Build one flat model from Dense, convolution, pooling, activation, "
            "Dropout and merge layers, without add_loss or add_metric."
        )
    if layer.compute_dtype != "float32":
        return f"computes in {layer.compute_dtype}. Use float32."
    if layer.activity_regularizer is not None:
        return "has an activity regularizer, which reads rows unclipped. Remove it."
    if getattr(layer, "activation", keras2.activations.linear) not in _ACTIVATIONS:
        return "has an activation that may mix rows or overflow. Use one such as relu or tanh."
    if kind is layers.BatchNormalization and layer.trainable:
        return "mixes rows and keeps exact statistics. Remove it, or set trainable=False."
    if kind is layers.Normalization and layer.input_mean is None:
        return "holds exact statistics from adapt(). Give it a public mean and variance."
    if kind is layers.Dropout and (layer.seed is not None or layer.noise_shape is not None):
        return "has a seed or a noise_shape. Remove that argument."
    if kind is layers.Rescaling:
        axes = max(np.ndim(layer.scale), np.ndim(layer.offset))
        if axes > layer.get_input_at(0).shape.rank:
            return "adds an axis before that of the rows, which lets them mix. Flatten its scale."
    if kind in (layers.Softmax, layers.Concatenate, layers.LayerNormalization):
        rank = tf.nest.flatten(layer.get_output_at(0))[0].shape.rank
        if (np.array(layer.axis) % rank == 0).any():
            return "works along the first axis, and so mixes rows. Choose another axis."
    return None


def _fast_clipping_problem(layer: Any, calls: int, registry: Any) -> str | None:
    """Return the reason why fast clipping is unsafe for this layer, if there is one.

    Fast clipping computes the norms in one pass and the gradients in another. The clipping bound
    holds only if the two passes agree.
    """
    remedy = "Leave out layer_registry."
    if type(layer) is keras2.layers.Dropout:
        return f"is off while fast clipping takes its norms, which breaks the bound. {remedy}"
    if not layer.trainable_variables:
        return None
    if calls > 1:
        return f"is used twice, and fast clipping then understates its norm. {remedy}"
    if (
        type(layer) is not keras2.layers.Dense
        or layer.get_input_at(0).shape.rank != 2
        or not registry.is_elem(layer)
        or registry.lookup(layer) is not tfp.make_default_layer_registry().lookup(layer)
    ):
        return f"is not a Dense layer on vectors, under the default registry. {remedy}"
    return None
