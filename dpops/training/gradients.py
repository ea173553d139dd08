"""Forms that rows' gradients of one variable take. Each gives the rows' norms and their weighted
sum, and most do so without ever building a row's gradient."""

from dataclasses import dataclass
from typing import Protocol

from dpops.training.backend import tf

# A square below float32's range reads as zero, which would hide a huge factor beside it.
_UNDERFLOW = 1e-30


class RowGradients(Protocol):
    def squared_norms(self) -> tf.Tensor: ...

    def weighted_sum(self, factors: tf.Tensor) -> tf.Tensor: ...

    def written_out(self) -> tf.Tensor: ...


def _squares(rows: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.square(rows), axis=list(range(1, rows.shape.rank))) + _UNDERFLOW


def _scaled(rows: tf.Tensor, factors: tf.Tensor) -> tf.Tensor:
    """The rows times their factors, where zero times NaN is zero."""
    return tf.math.multiply_no_nan(rows, factors[(slice(None),) + (None,) * (rows.shape.rank - 1)])


@dataclass(frozen=True)
class Stacked:
    """Rows' gradients written out, one above another."""

    rows: tf.Tensor

    def squared_norms(self) -> tf.Tensor:
        return _squares(self.rows)

    def weighted_sum(self, factors: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(_scaled(self.rows, factors), axis=0)

    def written_out(self) -> tf.Tensor:
        return self.rows


@dataclass(frozen=True)
class Outer:
    """Each row's gradient is an outer product, so its norm is the product of two norms."""

    inputs: tf.Tensor
    backward: tf.Tensor

    def squared_norms(self) -> tf.Tensor:
        return _squares(self.inputs) * _squares(self.backward)

    def weighted_sum(self, factors: tf.Tensor) -> tf.Tensor:
        inputs = _scaled(self.inputs, tf.sign(factors))
        return tf.matmul(inputs, _scaled(self.backward, factors), transpose_a=True)

    def written_out(self) -> tf.Tensor:
        return self.inputs[:, :, None] * self.backward[:, None, :]


@dataclass(frozen=True)
class Spikes:
    """Each row's gradient is zero but for one of `size` coordinates."""

    coordinates: tf.Tensor
    heights: tf.Tensor
    size: int

    def squared_norms(self) -> tf.Tensor:
        return tf.square(self.heights)

    def weighted_sum(self, factors: tf.Tensor) -> tf.Tensor:
        return tf.math.unsorted_segment_sum(self.heights * factors, self.coordinates, self.size)

    def written_out(self) -> tf.Tensor:
        return tf.one_hot(self.coordinates, self.size) * self.heights[:, None]
