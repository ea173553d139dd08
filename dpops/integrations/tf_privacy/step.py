"""Runs TensorFlow Privacy's own training step on padded batches."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from dpops.errors import InputError
from dpops.integrations.tf_privacy.library import tf
from dpops.integrations.tf_privacy.schedule import EMPTY
from dpops.integrations.tf_privacy.settings import PrivacySettings
from dpops.learners.dp_sgd.checks import restored
from dpops.learners.dp_sgd.precision import refuse_reduced_precision, turn_off_tf32
from dpops.learners.dp_sgd.step import Batch
from dpops.noise.sampler import Indices

# The library's clipping turns an overflow into NaN weights, which would reveal the row.
_MAX_VALUE = 1e6


class TfPrivacyStep:
    """A training step whose gradient is (clipped sum + noise) / microbatches, for any padding.

    The library divides by the number of slots, which is the length of the padded batch. When that
    is f times `batch_size`, each row's weight and the clip norm are multiplied by f. This
    multiplies the sum and the noise by f too, so f cancels.
    """

    def __init__(self, model: Any, settings: PrivacySettings, batch_size: int) -> None:
        self._model, self._settings, self._batch_size = model, settings, batch_size
        self._graphs: dict[int, Callable[..., Any]] = {}
        self._trackers: list[Any] = []

    def __call__(self, rows: Batch, slots: Indices) -> None:
        inputs, labels = (_padded(part, slots) for part in (rows.inputs[0], rows.labels))
        labels = labels.reshape(len(slots), -1)
        finite = np.isfinite(inputs.reshape(len(slots), -1)).all(1) & np.isfinite(labels).all(1)
        inputs[~finite], labels[~finite] = 0, 0
        weights = (finite & (slots != EMPTY)) * np.float32(len(slots) / self._batch_size)
        batch = [tf.constant(part.clip(-_MAX_VALUE, _MAX_VALUE)) for part in (inputs, labels)]
        batch.append(tf.constant(weights))
        turn_off_tf32()
        self._graph(batch)(*batch)

    def rehearse(self, dummy: Batch, slots: int) -> None:
        """Try a step on dummy rows, then restore the weights and the optimizer's state.

        This also builds the optimizer. A failure raises `InputError`.
        """
        model = self._model
        try:
            empty = np.full(slots, EMPTY)
            labels = _padded(dummy.labels, empty).reshape(slots, -1)
            parts = (_padded(dummy.inputs[0], empty), labels, np.zeros(slots, np.float32))
            self._graph([tf.constant(part) for part in parts])
            with restored([*model.weights, *model.optimizer.variables()]):
                self(dummy, np.arange(slots) % len(dummy))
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
        _refuse_repeatable_noise()
        refuse_reduced_precision()
        model, settings = self._model, self._settings
        privacy = {}
        if slots != self._batch_size:
            privacy = settings.widened(slots / self._batch_size, slots)
        if settings.path == "fast model":
            # Still one row per microbatch, but without the reshape that makes the passes differ.
            privacy["_num_microbatches"] = None
        # Exact losses go to throwaway trackers. A DPModel also keeps the loss of an earlier
        # compile, and would take norms from one loss and gradients from the other.
        trackers = {
            "compiled_loss": type(model.compiled_loss)(model.loss),
            "compiled_metrics": type(model.compiled_metrics)(),
            "_clipping_loss": None,
        }

        def step(*data: tf.Tensor) -> None:
            # The class's method, as the instance's may be under XLA, whose noise repeats.
            type(model).train_step(model, data)

        with _replaced(settings.holder, privacy), _replaced(model, trackers):
            specs = map(tf.TensorSpec.from_tensor, batch)
            graph = tf.function(step, jit_compile=False).get_concrete_function(*specs)
            # A graph does not keep its variables alive.
            self._trackers += [vars(model)[name] for name in trackers]
        return graph


def _padded(array: Any, slots: Indices) -> Any:
    padded = np.zeros((len(slots), *array.shape[1:]), np.float32)
    padded[slots != EMPTY] = array[slots[slots != EMPTY]]
    return padded


def _refuse_repeatable_noise() -> None:
    """Refuse TensorFlow settings under which the noise could be reproduced."""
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
    """Set attributes temporarily, through `vars`: Keras would keep tracking a `setattr`."""
    held = vars(holder)
    before = {name: held[name] for name in attributes if name in held}
    held.update(attributes)
    try:
        yield
    finally:
        for name in attributes:
            del held[name]
        held.update(before)
