"""Fast rules: a layer's `call`, written again so that its large variables go through taps."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

from dpops.errors import InputError
from dpops.learners.dp_sgd.backend import keras, tf
from dpops.learners.dp_sgd.recorded_ops import OpRecorder

Rule = Callable[..., tf.Tensor]
_layers = keras.layers


def _finish(layer: Any, outputs: tf.Tensor) -> tf.Tensor:
    return layer.activation(outputs if layer.bias is None else outputs + layer.bias)


def _dense(layer: Any, taps: OpRecorder, inputs: tf.Tensor, training: Any = None) -> tf.Tensor:
    return _finish(layer, taps.matmul(tf.cast(inputs, tf.float32), layer.kernel))


def _contracted_axes(layer: Any) -> int:
    """How many, if the equation is a plain product of leading and trailing axes; else 0."""
    product = re.fullmatch(r"([.\w]+)(\w+),\2(\w+)->\1\3", layer.equation.replace(" ", ""))
    return len(product[2]) if product else 0


def _einsum_dense(
    layer: Any, taps: OpRecorder, inputs: tf.Tensor, training: Any = None
) -> tf.Tensor:
    return _finish(layer, taps.matmul(inputs, layer.kernel, _contracted_axes(layer)))


def _embedding(layer: Any, taps: OpRecorder, inputs: tf.Tensor) -> tf.Tensor:
    return taps.lookup(layer.embeddings, inputs)


def _conv_2d(layer: Any, taps: OpRecorder, inputs: tf.Tensor) -> tf.Tensor:
    geometry = layer.strides, layer.padding.upper(), layer.dilation_rate
    return _finish(layer, taps.convolve(inputs, layer.kernel, *geometry))


def _conv_1d(layer: Any, taps: OpRecorder, inputs: tf.Tensor) -> tf.Tensor:
    padding, (dilation,), (stride,) = layer.padding.upper(), layer.dilation_rate, layer.strides
    if padding == "CAUSAL":
        reach = dilation * (layer.kernel_size[0] - 1)
        inputs, padding = tf.pad(inputs, [[0, 0], [reach, 0], [0, 0]]), "VALID"
    lines = taps.convolve(inputs[:, None], layer.kernel, (1, stride), padding, (1, dilation))
    return _finish(layer, tf.squeeze(lines, 1))


def _as_it_is(layer: Any, taps: OpRecorder, *given: Any, **named: Any) -> tf.Tensor:
    """For variables no larger than the layer's output, rows' own gradients are the cheaper form."""
    return type(layer).call(layer, *given, **named)


def _dropout(layer: Any, taps: OpRecorder, inputs: tf.Tensor, training: Any = None) -> tf.Tensor:
    if not (training and layer.rate):
        return inputs
    if layer.noise_shape or layer.rate == 1 or not inputs.shape.is_fully_defined():
        return _as_it_is(layer, taps, inputs, training)
    kept = taps.uniform(tuple(inputs.shape)) >= layer.rate
    return inputs * tf.cast(kept, inputs.dtype) / (1 - layer.rate)


# Attention needs no rule of its own: its weights are all in EinsumDense layers.
_RULES: dict[type, Rule] = {
    _layers.Dense: _dense,
    _layers.EinsumDense: _einsum_dense,
    _layers.Embedding: _embedding,
    _layers.Conv1D: _conv_1d,
    _layers.Conv2D: _conv_2d,
    _layers.LayerNormalization: _as_it_is,
    _layers.GroupNormalization: _as_it_is,
    _layers.Dropout: _dropout,
}


def register_rule(layer_class: type, rule: Rule) -> None:
    """Train layers of exactly this class with `rule(layer, taps, inputs)` in place of `call`.

    The rule must give what `call` gives, and is fast where it uses its variables through
    `taps.matmul`, `taps.lookup` and `taps.convolve`.
    """
    if not (
        isinstance(layer_class, type) and issubclass(layer_class, keras.Layer) and callable(rule)
    ):
        raise InputError("register_rule takes a class of Keras layer and a function.")
    _RULES[layer_class] = rule


def rule_for(layer: keras.Layer) -> Rule | None:
    rule = _RULES.get(type(layer))
    if getattr(layer, "lora_enabled", False) or (
        rule is _einsum_dense and not _contracted_axes(layer)
    ):
        return None
    if rule in (_conv_1d, _conv_2d) and (layer.groups > 1 or layer.data_format != "channels_last"):
        return None
    return rule


def layers_of(model: keras.Layer) -> list[keras.Layer]:
    """The model and every layer in it, however deeply nested."""
    return list(model._flatten_layers())


def scored(model: Any, inputs: Any) -> tf.Tensor:
    """The model's outputs outside training, as an export computes them.

    Some stock layers advance their seed even then, and use nothing that they draw. A fixed seed
    keeps that write out of the graph.
    """

    def fixed_seed(generator: object, ordered: bool = True) -> tf.Tensor:
        return tf.zeros(2, tf.int64)

    with patch.object(keras.random.SeedGenerator, "next", fixed_seed):
        return model(inputs, training=False)


@contextmanager
def following_rules(model: keras.Model, taps: OpRecorder) -> Iterator[None]:
    """Let the model's layers run their rules, and draw their random numbers from secret seeds.

    Numbers from Keras's own seeds follow a row's place in the batch, so one added person would
    change everybody's gradient in a way that could be known.
    """

    def secret_seed(generator: object, ordered: bool = True) -> tf.Tensor:
        high, low = tf.unstack(tf.cast(taps.uniform((2, 2)) * 2**16, tf.int64))
        return high * 2**16 + low

    ruled = [(layer, layer.call, rule) for layer in layers_of(model) if (rule := rule_for(layer))]
    try:
        for layer, _, rule in ruled:
            object.__setattr__(layer, "call", partial(rule, layer, taps))
        with patch.object(keras.random.SeedGenerator, "next", secret_seed):
            yield
    finally:
        for layer, call, _ in ruled:
            object.__setattr__(layer, "call", call)
