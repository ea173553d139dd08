"""One step of DP-SGD: clip, add up, add noise, divide by a public constant, update."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpops.noise.generator import Generator
from dpops.training import clipping
from dpops.training.backend import keras, tf
from dpops.training.canaries import CANARIES, SPIKE
from dpops.training.gradients import Spikes
from dpops.training.losses import RowLoss

_CHUNK_ROWS = 4096


@dataclass(frozen=True)
class Batch:
    """Rows' inputs, as one array or as the several that a learner's `widen` takes."""

    inputs: tuple[NDArray[Any], ...]
    labels: NDArray[np.float32]

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Any) -> "Batch":
        return Batch(tuple(part[rows] for part in self.inputs), self.labels[rows])


@dataclass(frozen=True)
class Learner:
    """A model, and all about its training that has no bearing on privacy."""

    model: keras.Model
    loss: RowLoss
    optimizer: keras.optimizers.Optimizer
    widen: Callable[..., tf.Tensor] = tf.identity


class Step:
    """The compiled graphs of a learner's steps. `like` gives only shapes and types."""

    def __init__(self, learner: Learner, like: Batch, clip_norm: float) -> None:
        self.learner, self.like, self.clip_norm = learner, like, clip_norm
        self.variables = learner.model.trainable_variables
        self.sizes = [int(np.prod(variable.shape)) for variable in self.variables]
        self.size = sum(self.sizes)
        self._generator = Generator()

        def spec(array: NDArray[Any]) -> tf.TensorSpec:
            return tf.TensorSpec((None, *array.shape[1:]), tf.as_dtype(array.dtype))

        norm, seed = tf.TensorSpec([]), tf.TensorSpec([2], tf.int64)
        rows = [spec(like.labels), *map(spec, like.inputs)]
        self._clipped_rows = _compiled(self._trace_rows, norm, seed, *rows)
        self._clipped_canaries = _compiled(_trace_canaries, norm, tf.TensorSpec([None], tf.int64))
        if not learner.optimizer.built:
            learner.optimizer.build(self.variables)
        self.update = _compiled(self._trace_update, tf.TensorSpec([self.size]))

    def gradient(
        self,
        batch: Batch,
        noise_multiplier: float,
        divisor: float,
        canaries: NDArray[np.int64] | None = None,
        masks: NDArray[np.int64] | None = None,
    ) -> NDArray[np.float32]:
        """The noised gradient of a batch, which may be empty, as one flat vector.

        Given the sampled `canaries`, all canaries' coordinates follow the model's. `masks` fixes
        dropout, so that a check can compare two batches.
        """
        clip_norm = np.float32(self.clip_norm)
        total = self._generator.normal(self.size + (0 if canaries is None else CANARIES))
        total *= np.float32(noise_multiplier) * clip_norm
        for start in range(0, len(batch), _CHUNK_ROWS):
            chunk = batch[start : start + _CHUNK_ROWS]
            seed = self._generator.words(2).view(np.int64) if masks is None else masks
            clipped = self._clipped_rows(clip_norm, seed, chunk.labels, *chunk.inputs)
            total[: self.size] += clipped.numpy()
        if canaries is not None:
            total[self.size :] += self._clipped_canaries(clip_norm, canaries).numpy()
        total /= np.float32(divisor)
        return total

    def _trace_rows(
        self, clip_norm: tf.Tensor, seed: tf.Tensor, labels: tf.Tensor, *inputs: tf.Tensor
    ) -> tf.Tensor:
        model, loss, widen = self.learner.model, self.learner.loss, self.learner.widen
        gradients = clipping.row_gradients(model, loss, widen(*inputs), labels, seed)
        parts = clipping.clipped_sum(gradients, clip_norm)
        return tf.concat([tf.reshape(part, [-1]) for part in parts], axis=0)

    def _trace_update(self, flat: tf.Tensor) -> None:
        gradients = []
        for variable, part in zip(self.variables, tf.split(flat, self.sizes), strict=True):
            gradient = tf.reshape(part, variable.shape)
            if variable.regularizer is not None:
                # A penalty on weights reads no row, so it joins after the noise, unclipped.
                with tf.GradientTape() as tape:
                    penalty = tf.convert_to_tensor(variable.regularizer(variable.value))
                gradient += tape.gradient(penalty, variable.value, unconnected_gradients="zero")
            gradients.append(gradient)
        self.learner.optimizer.apply(gradients, self.variables)


def _trace_canaries(clip_norm: tf.Tensor, sampled: tf.Tensor) -> tf.Tensor:
    heights = tf.fill(tf.shape(sampled), SPIKE * clip_norm)
    return clipping.clipped_sum([Spikes(sampled, heights, CANARIES)], clip_norm)[0]


def _compiled(function: Callable[..., Any], *specs: tf.TensorSpec) -> Callable[..., Any]:
    graph = tf.function(function, autograph=False).get_concrete_function(*specs)
    return lambda *arrays: graph(*map(tf.convert_to_tensor, arrays))
