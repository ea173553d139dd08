"""Computes one loss value per row from the loss that a Keras model was compiled with."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dpops.errors import InputError
from dpops.learners.saved_model.backend import keras, tf
from dpops.project.schema import Task


@dataclass(frozen=True)
class RowLoss:
    """A loss function that returns one value per row, with masks and class weights applied.

    `ignored` is the loss's `ignore_class`: the label that does not count.
    """

    function: Callable[[tf.Tensor, tf.Tensor], tf.Tensor]
    name: str
    from_logits: bool
    ignored: int | None = None
    class_weights: tuple[float, ...] = ()

    @classmethod
    def from_keras(cls, compiled: Any) -> "RowLoss":
        if isinstance(compiled, list | tuple | dict):
            raise InputError("The model has several losses. Compile it with one.")
        loss = keras.losses.get(compiled)
        if not isinstance(loss, keras.losses.Loss):
            return cls(loss, getattr(loss, "__name__", "loss"), from_logits=False)
        name = getattr(getattr(loss, "fn", None), "__name__", type(loss).__name__)
        from_logits = bool(getattr(loss, "from_logits", False))
        return cls(loss.call, name, from_logits, getattr(loss, "ignore_class", None))

    @property
    def task(self) -> Task:
        if self.name.startswith("binary_"):
            return "binary"
        return "classes" if "categorical" in self.name and "entropy" in self.name else "regression"

    @property
    def takes_class_numbers(self) -> bool:
        return self.name.startswith("sparse_")

    def __call__(self, labels: tf.Tensor, outputs: tf.Tensor) -> tf.Tensor:
        kept = getattr(outputs, "_keras_mask", None)
        # Left as they are, labels of shape (n,) would broadcast against outputs of shape (n, 1).
        if labels.shape.rank == outputs.shape.rank - 1 and outputs.shape[-1] == 1:
            labels = labels[..., None]
        elif outputs.shape.rank == 1:
            labels, outputs = tf.reshape(labels, [-1, 1]), outputs[:, None]
        values = self.function(labels, outputs)
        if values.shape.rank == 0:
            raise InputError(
                f'The loss "{self.name}" gives one value for a whole batch. It must give one for '
                "each row: reduce over the last axis only."
            )
        axes = list(range(1, values.shape.rank))
        masks = [mask for mask in (kept, getattr(values, "_keras_mask", None)) if mask is not None]
        if self.class_weights:
            values *= self._weights(labels, values)
        if not (axes and masks):
            return tf.reduce_mean(values, axis=axes)
        counted = tf.reduce_all([tf.broadcast_to(mask, tf.shape(values)) for mask in masks], axis=0)
        positions = tf.maximum(tf.reduce_sum(tf.cast(counted, tf.float32), axes), 1)
        return tf.reduce_sum(tf.where(counted, values, 0.0), axes) / positions

    def _weights(self, labels: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
        one_hot = labels.shape.rank > values.shape.rank and labels.shape[-1] > 1
        classes = tf.argmax(labels, axis=-1) if one_hot else tf.round(labels)
        classes = tf.clip_by_value(tf.cast(classes, tf.int32), 0, len(self.class_weights) - 1)
        return tf.reshape(tf.gather(self.class_weights, classes), tf.shape(values))
