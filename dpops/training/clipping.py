"""The sum of rows' gradients, each clipped in global L2 norm, in one backward pass.

The model and its loss are traced on a single row, and TensorFlow vectorises that trace. So no
layer, operation or loss ever sees two rows, and none can make one row's gradient depend on another.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from dpops.training.backend import keras, tf
from dpops.training.gradients import Outer, RowGradients, Stacked
from dpops.training.losses import RowLoss

_Call = tuple[keras.layers.Dense, tf.Tensor, tf.Tensor]


def clip_factors(squared_norms: tf.Tensor, clip_norm: tf.Tensor) -> tf.Tensor:
    """What to multiply each row's gradient by. A row whose norm is not finite counts as zero."""
    factors = clip_norm / tf.maximum(tf.sqrt(squared_norms), clip_norm)
    return tf.where(tf.math.is_finite(squared_norms), factors, 0.0)


def layers_of(model: keras.Layer) -> list[keras.Layer]:
    """The model and every layer in it, however deeply nested."""
    return list(model._flatten_layers())


@contextmanager
def _watched(
    model: keras.Model, row: tf.Tensor, rows: tf.Tensor, seed: tf.Tensor
) -> Iterator[list[_Call]]:
    """Record each dense layer's input and output, and give dropout secret masks.

    Masks from Keras's own seeds follow a row's place in the batch, so one added person would
    change everybody's gradient in a way that could be known.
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
        if not training:
            return inputs
        masks += 1
        draws = tf.random.stateless_uniform([rows, *inputs.shape], seed + [masks, 0])  # noqa: RUF005
        return inputs * tf.cast(tf.gather(draws, row) >= layer.rate, tf.float32) / (1 - layer.rate)

    stand_ins = {keras.layers.Dense: dense, keras.layers.Dropout: dropout}
    patched = {layer: layer.call for layer in layers_of(model) if type(layer) in stand_ins}
    try:
        for layer in patched:
            object.__setattr__(layer, "call", partial(stand_ins[type(layer)], layer))
        yield calls
    finally:
        for layer, call in patched.items():
            object.__setattr__(layer, "call", call)


def row_gradients(
    model: keras.Model, loss: RowLoss, inputs: tf.Tensor, labels: tf.Tensor, seed: tf.Tensor
) -> list[RowGradients]:
    """Every row's gradient, for each of the model's trainable variables in turn."""
    rows = tf.shape(labels)[0]
    called: list[keras.layers.Dense] = []

    def of_one_row(given: tuple[tf.Tensor, ...]) -> list[tuple[tf.Tensor, tf.Tensor]]:
        x, y, row = given
        with _watched(model, row, rows, seed) as calls, tf.GradientTape() as tape:
            total = tf.reduce_sum(loss(y[None], model(x[None], training=True)))
        called[:] = [layer for layer, _, _ in calls]
        backwards = tape.gradient(total, [out for *_, out in calls], unconnected_gradients="zero")
        return [
            (tf.reshape(x, [-1, x.shape[-1]]), tf.reshape(backward, [-1, backward.shape[-1]]))
            for (_, x, _), backward in zip(calls, backwards, strict=True)
        ]

    taps = tf.vectorized_map(of_one_row, (inputs, labels, tf.range(rows)))
    uses: dict[int, list[RowGradients]] = defaultdict(list)
    for layer, (given, backward) in zip(called, taps, strict=True):
        uses[id(layer.bias)].append(Stacked(tf.reduce_sum(backward, axis=1)))
        uses[id(layer.kernel)].append(
            Outer(given[:, 0], backward[:, 0])
            if given.shape[1] == 1
            else Stacked(tf.matmul(given, backward, transpose_a=True))
        )

    def of(variable: keras.Variable) -> RowGradients:
        if len(used := uses[id(variable)]) == 1:
            return used[0]
        # The uses of a shared variable add up before their norm is taken.
        return Stacked(sum((use.written_out() for use in used), tf.zeros([rows, *variable.shape])))

    return [of(variable) for variable in model.trainable_variables]


def clipped_sum(gradients: Sequence[RowGradients], clip_norm: tf.Tensor) -> list[tf.Tensor]:
    factors = clip_factors(tf.add_n([part.squared_norms() for part in gradients]), clip_norm)
    return [part.weighted_sum(factors) for part in gradients]
