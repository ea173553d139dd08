"""The sum of rows' gradients, each clipped in global L2 norm, in one backward pass.

A dense layer's gradient for one row is the outer product of its input and its output's gradient,
so its norm is the product of their norms and no row's gradient need ever be built.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from dpops.training.backend import keras, tf
from dpops.training.losses import RowLoss

# A square below float32's range reads as zero, which would hide a huge factor beside it.
_UNDERFLOW = 1e-30


def clip_factors(squared_norms: tf.Tensor, clip_norm: float) -> tf.Tensor:
    """What to multiply each row's gradient by. A row whose norm is not finite counts as zero."""
    factors = clip_norm / tf.maximum(tf.sqrt(squared_norms), clip_norm)
    return tf.where(tf.math.is_finite(squared_norms), factors, 0.0)


def _squares(rows: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.square(rows), axis=list(range(1, rows.shape.rank))) + _UNDERFLOW


def _scaled(rows: tf.Tensor, factors: tf.Tensor) -> tf.Tensor:
    """The rows times their factors, where zero times NaN is zero."""
    return tf.math.multiply_no_nan(rows, factors[(slice(None),) + (None,) * (rows.shape.rank - 1)])


@dataclass(frozen=True)
class Outer:
    """Rows' gradients as outer products of `inputs` and `backward`."""

    inputs: tf.Tensor
    backward: tf.Tensor

    def squared_norms(self) -> tf.Tensor:
        return _squares(self.inputs) * _squares(self.backward)

    def weighted_sum(self, factors: tf.Tensor) -> tf.Tensor:
        inputs = _scaled(self.inputs, tf.sign(factors))
        return tf.matmul(inputs, _scaled(self.backward, factors), transpose_a=True)


@dataclass(frozen=True)
class Stacked:
    """Rows' gradients written out, one above another."""

    rows: tf.Tensor

    def squared_norms(self) -> tf.Tensor:
        return _squares(self.rows)

    def weighted_sum(self, factors: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(_scaled(self.rows, factors), axis=0)


def layers_of(model: keras.Layer) -> list[keras.Layer]:
    """The model and every layer in it, however deeply nested."""
    return list(model._flatten_layers())


_Call = tuple[keras.layers.Dense, tf.Tensor, tf.Tensor]


@contextmanager
def _watched(model: keras.Model, seed: tf.Tensor | None) -> Iterator[list[_Call]]:
    """Record each dense layer's input and output, and give dropout secret masks.

    Masks from Keras's own seeds follow a row's place in the batch, so one added person would
    change everybody's gradient in a way that could be known. With no seed, nothing is dropped.
    """
    calls: list[_Call] = []
    masks = 0

    def dense(layer: keras.layers.Dense, inputs: tf.Tensor, training: Any = None) -> tf.Tensor:
        outputs = keras.ops.matmul(inputs, layer.kernel)
        outputs = outputs if layer.bias is None else outputs + layer.bias
        calls.append((layer, inputs, outputs))
        return layer.activation(outputs)

    def dropout(layer: keras.layers.Dropout, inputs: tf.Tensor, training: Any = None) -> tf.Tensor:
        nonlocal masks
        if seed is None or not training:
            return inputs
        masks += 1
        return tf.nn.experimental.stateless_dropout(
            inputs, layer.rate, seed + tf.constant([masks, 0], tf.int64)
        )

    stand_ins = {keras.layers.Dense: dense, keras.layers.Dropout: dropout}
    patched = {layer: layer.call for layer in layers_of(model) if type(layer) in stand_ins}
    try:
        for layer in patched:
            object.__setattr__(layer, "call", partial(stand_ins[type(layer)], layer))
        yield calls
    finally:
        for layer, call in patched.items():
            object.__setattr__(layer, "call", call)


def _by_position(tensor: tf.Tensor) -> tf.Tensor:
    """Shape (rows, positions, units), whatever lay between the first axis and the last."""
    positions = tf.reduce_prod(tf.shape(tensor)[1:-1])
    return tf.reshape(tensor, [tf.shape(tensor)[0], positions, tensor.shape[-1]])


def row_gradients(
    model: keras.Model, loss: RowLoss, inputs: tf.Tensor, labels: tf.Tensor, seed: tf.Tensor | None
) -> list[Outer | Stacked]:
    """Every row's gradient, for each of the model's trainable variables in turn."""
    with _watched(model, seed) as calls, tf.GradientTape() as tape:
        total = tf.reduce_sum(loss(labels, model(inputs, training=True)))
    backwards = tape.gradient(total, [out for _, _, out in calls], unconnected_gradients="zero")
    uses = defaultdict(list)
    for (layer, given, _), backward in zip(calls, backwards, strict=True):
        uses[id(layer.kernel)].append((given, backward))
        uses[id(layer.bias)].append((None, backward))

    def of(variable: keras.Variable) -> Outer | Stacked:
        used = uses[id(variable)]
        if len(used) == 1 and used[0][1].shape.rank == 2:
            given, backward = used[0]
            return Stacked(backward) if given is None else Outer(given, backward)
        # A layer that is called twice, shared or applied along a sequence: the uses add up first.
        rows = tf.zeros([tf.shape(labels)[0], *variable.shape])
        for given, backward in used:
            if given is None:
                rows += tf.reduce_sum(_by_position(backward), axis=1)
            else:
                rows += tf.matmul(_by_position(given), _by_position(backward), transpose_a=True)
        return Stacked(rows)

    return [of(variable) for variable in model.trainable_variables]


def clipped_sum(gradients: Sequence[Outer | Stacked], clip_norm: float) -> list[tf.Tensor]:
    factors = clip_factors(tf.add_n([part.squared_norms() for part in gradients]), clip_norm)
    return [part.weighted_sum(factors) for part in gradients]
