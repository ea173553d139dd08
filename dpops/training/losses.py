"""One loss value for each row, from whatever a Keras model was compiled with."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dpops.errors import InputError
from dpops.project.columns import Task
from dpops.training.backend import keras, tf


@dataclass(frozen=True)
class RowLoss:
    function: Callable[[tf.Tensor, tf.Tensor], tf.Tensor]
    name: str
    from_logits: bool

    @classmethod
    def of(cls, compiled: Any) -> "RowLoss":
        if isinstance(compiled, list | tuple | dict):
            raise InputError("The model has several losses. Compile it with one.")
        loss = keras.losses.get(compiled)
        if not isinstance(loss, keras.losses.Loss):
            return cls(loss, getattr(loss, "__name__", "loss"), from_logits=False)
        name = getattr(getattr(loss, "fn", None), "__name__", type(loss).__name__)
        return cls(loss.call, name, bool(getattr(loss, "from_logits", False)))

    @property
    def task(self) -> Task:
        if self.name.startswith("binary_"):
            return "binary"
        return "classes" if "categorical" in self.name and "entropy" in self.name else "regression"

    @property
    def takes_class_numbers(self) -> bool:
        return self.name.startswith("sparse_")

    def __call__(self, labels: tf.Tensor, outputs: tf.Tensor) -> tf.Tensor:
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
        return tf.reduce_mean(values, axis=list(range(1, values.shape.rank)))
