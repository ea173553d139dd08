"""TensorFlow Privacy's own training step, run on padded batches."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from dpops.errors import InputError
from dpops.integrations.tf_privacy.library import tf
from dpops.integrations.tf_privacy.schedule import EMPTY
from dpops.integrations.tf_privacy.settings import PrivacySettings
from dpops.learners.dp_sgd.precision import refuse_reduced_precision, turn_off_tf32
from dpops.learners.dp_sgd.step import Batch
from dpops.noise.sampler import Indices

# The library's clipping turns an overflow into NaN weights, which would give the row away.
_LARGEST = 1e6


class TfPrivacyStep:
    """Whatever the number of slots, the gradient is (clipped sum + noise) / microbatches.

    The library divides by the number of slots. For f times `batch_size` slots, each row's weight
    and the clip norm are multiplied by f, and with them the sum and the noise, so f cancels.
    """

    def __init__(self, model: Any, settings: PrivacySettings, batch_size: int) -> None:
        self._model, self._settings, self._batch_size = model, settings, batch_size
        self._graphs: dict[int, Callable[..., Any]] = {}
        self._meters: list[Any] = []

    def __call__(self, rows: Batch, slots: Indices) -> None:
        inputs, labels = (_padded(part, slots) for part in (rows.inputs[0], rows.labels))
        labels = labels.reshape(len(slots), -1)
        finite = np.isfinite(inputs.reshape(len(slots), -1)).all(1) & np.isfinite(labels).all(1)
        inputs[~finite], labels[~finite] = 0, 0
        weights = (finite & (slots != EMPTY)) * np.float32(len(slots) / self._batch_size)
        batch = [tf.constant(part.clip(-_LARGEST, _LARGEST)) for part in (inputs, labels)]
        batch.append(tf.constant(weights))
        turn_off_tf32()
        self._graph(batch)(*batch)

    def rehearse(self, dummy: Batch, slots: int) -> None:
        """Take a step, which also builds the optimizer, and put everything back."""
        model = self._model
        try:
            empty = np.full(slots, EMPTY)
            labels = _padded(dummy.labels, empty).reshape(slots, -1)
            parts = (_padded(dummy.inputs[0], empty), labels, np.zeros(slots, np.float32))
            self._graph([tf.constant(part) for part in parts])
            before = [(v, v.numpy()) for v in [*model.weights, *model.optimizer.variables()]]
            try:
                self(dummy, np.arange(slots) % len(dummy))
            finally:
                for variable, value in before:
                    variable.assign(value)
        except InputError:
            raise
        except (ValueError, TypeError, KeyError, NotImplementedError, tf.errors.OpError) as error:
            raise InputError(f"A step on dummy rows failed: {error}") from None

    def _graph(self, batch: list[tf.Tensor]) -> Callable[..., Any]:
        slots = len(batch[0])
        if slots not in self._graphs:
            self._graphs[slots] = self._trace(batch, slots)
        return self._graphs[slots]

    def _trace(self, batch: list[tf.Tensor], slots: int) -> Any:
        _check_noise_is_fresh()
        refuse_reduced_precision()
        model, settings = self._model, self._settings
        privacy = {}
        if slots != self._batch_size:
            privacy = settings.widened(slots / self._batch_size, slots)
        if settings.path == "fast model":
            # The same microbatches of one row, without the reshape that makes its passes differ.
            privacy["_num_microbatches"] = None
        # Exact losses go to meters that nobody reads. A DPModel also keeps the loss of an earlier
        # compile, and would take norms from one loss and gradients from the other.
        meters = {
            "compiled_loss": type(model.compiled_loss)(model.loss),
            "compiled_metrics": type(model.compiled_metrics)(),
            "_clipping_loss": None,
        }

        def step(*data: tf.Tensor) -> None:
            # The class's method, as the instance's may be under XLA, whose noise repeats.
            type(model).train_step(model, data)

        with _replaced(settings.holder, privacy), _replaced(model, meters):
            specs = map(tf.TensorSpec.from_tensor, batch)
            graph = tf.function(step, jit_compile=False).get_concrete_function(*specs)
            # A graph does not keep its variables alive.
            self._meters += [vars(model)[name] for name in meters]
        return graph


def _padded(array: Any, slots: Indices) -> Any:
    padded = np.zeros((len(slots), *array.shape[1:]), np.float32)
    padded[slots != EMPTY] = array[slots[slots != EMPTY]]
    return padded


def _check_noise_is_fresh() -> None:
    try:
        seeded = tf.compat.v1.random.get_seed(None) != (None, None)
    except RuntimeError:
        raise InputError("Op determinism needs seeded noise. Do not enable it.") from None
    if seeded:
        raise InputError(
            "TensorFlow has a global seed, so anyone could repeat the noise and subtract it. "
            "Call tf.random.set_seed(None) once the model is built."
        )
    if tf.config.optimizer.get_jit() or "auto_jit" in os.environ.get("TF_XLA_FLAGS", ""):
        raise InputError("XLA repeats its noise in every process. Turn off its auto-clustering.")


@contextmanager
def _replaced(holder: Any, attributes: dict[str, Any]) -> Iterator[None]:
    """Goes through `vars`, as Keras would go on tracking whatever is set as an attribute."""
    held = vars(holder)
    before = {name: held[name] for name in attributes if name in held}
    held.update(attributes)
    try:
        yield
    finally:
        for name in attributes:
            del held[name]
        held.update(before)
