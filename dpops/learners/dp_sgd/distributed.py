"""Multi-worker training over `tf.distribute`.

All workers run the same code in lockstep. Each holds its own people, and sends the others only the
sum of their clipped gradients, with its part of the noise already added.
"""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpops.errors import InputError, WorkerLost
from dpops.learners.saved_model.backend import keras, tf

_EXAMPLE = '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}'


@dataclass(frozen=True)
class WorkerGroup:
    """The workers that train one model; by default, this process alone. Index 0 is the chief."""

    index: int = 0
    size: int = 1
    _all_reduce: Callable[[NDArray[np.float32]], tf.Tensor] | None = None

    @classmethod
    def join(cls) -> "WorkerGroup":
        """Connect to the workers that TF_CONFIG lists. Call it before any other TensorFlow use."""
        index, size = _index_and_size()
        try:
            strategy = tf.distribute.MultiWorkerMirroredStrategy()
        except tf.errors.OpError:
            raise WorkerLost(
                "The workers could not connect. Check TF_CONFIG, and that its ports are free."
            ) from None
        if strategy.num_replicas_in_sync != size:
            # A worker's sum would be added once for each of its devices.
            raise InputError("Give each worker one device at most, with CUDA_VISIBLE_DEVICES.")

        def add(own: tf.Tensor) -> tf.Tensor:
            return tf.distribute.get_replica_context().all_reduce("SUM", tf.identity(own))

        def run(own: tf.Tensor) -> tf.Tensor:
            return strategy.run(add, args=(own,))

        signature = [tf.TensorSpec([None], tf.float32)]
        return cls(index, size, tf.function(run, input_signature=signature, autograph=False))

    @property
    def is_chief(self) -> bool:
        return self.index == 0

    def owns(self, numbers: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Return a mask of the numbers assigned to this worker. Each has exactly one owner."""
        owned: NDArray[np.bool_] = numbers % self.size == self.index
        return owned

    def all_reduce_sum(self, own: NDArray[np.float32]) -> NDArray[np.float32]:
        """The sum of all workers' vectors."""
        if self._all_reduce is None:
            return own
        try:
            return np.array(self._all_reduce(own))
        except tf.errors.OpError:
            raise WorkerLost(
                "A worker was lost. Nothing was released, so restart all the workers: the cycle is "
                "still paid for."
            ) from None

    def broadcast(self, values: NDArray[Any]) -> NDArray[np.float32]:
        """Return the chief's values. Every worker must pass an array of the same shape."""
        own = values.astype(np.float32) if self.is_chief else np.zeros(values.shape, np.float32)
        return self.all_reduce_sum(own.ravel()).reshape(values.shape)

    def broadcast_text(self, text: str) -> str:
        """Return the chief's text."""
        own = np.frombuffer(text.encode(), np.uint8)
        (length,) = self.broadcast(np.array([len(own)]))
        return self.broadcast(np.resize(own, int(length))).astype(np.uint8).tobytes().decode()

    def agrees(self, text: str) -> bool:
        """Whether every worker has the same text. All get the same answer."""
        return not self.all_reduce_sum(np.array([self.broadcast_text(text) != text], np.float32))[0]

    def sync_weights(self, model: keras.Model) -> None:
        """Give every worker the chief's float32 weights."""
        for weight in model.weights if self.size > 1 else ():
            if weight.dtype == "float32":
                weight.assign(self.broadcast(weight.numpy()))


def _index_and_size() -> tuple[int, int]:
    """This worker's index and the number of workers. A chief comes first."""
    try:
        config = json.loads(os.environ.get("TF_CONFIG", ""))
        cluster, task = config["cluster"], config["task"]
        tasks = [
            (kind, i) for kind in ("chief", "worker") for i in range(len(cluster.get(kind, ())))
        ]
        if len(tasks) > 1 and set(cluster) <= {"chief", "worker"}:
            return tasks.index((task["type"], task["index"])), len(tasks)
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    raise InputError(
        f"TF_CONFIG must list two workers or more and say which this is, like:\n  {_EXAMPLE}"
    )
