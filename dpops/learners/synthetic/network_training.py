"""Trains the autoregressive network with DP-SGD, through the step that predictive models use."""

import math
from collections.abc import Sequence

import numpy as np

from dpops.accounting.mechanisms import DpSgd
from dpops.data.levels import CellMatrix
from dpops.learners.dp_sgd.audit import audit_training
from dpops.learners.dp_sgd.checks import checked_step
from dpops.learners.dp_sgd.losses import RowLoss
from dpops.learners.dp_sgd.optimizer import SharedAdam
from dpops.learners.dp_sgd.step import Batch, ModelSpec, Step
from dpops.learners.dp_sgd.trainer import Progress, Trainer
from dpops.learners.saved_model.backend import keras, tf
from dpops.learners.synthetic.network import Network
from dpops.ledger.stored_results import TrainingAudit
from dpops.noise.histogram import Floats
from dpops.project.file_tables import Training

_HIDDEN_UNITS, _DUMMY_ROWS = 8, 16
# Scales the hidden units down, so that they take little of each clipped gradient.
_HIDDEN_SCALE = 0.5
_LEAST_SHARE = 1e-6


class _Autoregressive(keras.Model):  # type: ignore[misc]
    """Gives a row's negative log-likelihood, from its cells in one-hot form.

    Inputs are centred on the columns' noised shares, so that the kernels learn only relations and
    common cells take little of a gradient's norm.
    """

    def __init__(self, shares: Sequence[Floats]) -> None:
        super().__init__()
        self._shares = tuple(tuple(of.tolist()) for of in shares)
        small = keras.initializers.RandomNormal(stddev=0.3)
        dense = keras.layers.Dense
        self.to_hidden = [
            dense(_HIDDEN_UNITS, use_bias=False, kernel_initializer=small) for _ in shares[:-1]
        ]
        self.heads = [
            dense(len(of), kernel_initializer="zeros", use_bias=False) for of in shares[1:]
        ]

    def call(self, one_hot: tf.Tensor) -> tf.Tensor:
        columns = tf.split(one_hot, [len(of) for of in self._shares], axis=1)
        centred = one_hot - tf.constant(np.concatenate(self._shares), tf.float32)
        hidden, start, loss = 0.0, 0, 0.0
        for at, (to_hidden, head) in enumerate(zip(self.to_hidden, self.heads, strict=True)):
            end = start + len(self._shares[at])
            hidden, start = hidden + to_hidden(centred[:, start:end]), end
            logits = head(tf.concat([centred[:, :end], _HIDDEN_SCALE * tf.tanh(hidden)], axis=1))
            logits += tf.constant(_log_shares(self._shares[at + 1]), tf.float32)
            loss += tf.reduce_logsumexp(logits, axis=1) - tf.reduce_sum(
                columns[at + 1] * logits, axis=1
            )
        return tf.reshape(loss, [-1, 1])


def check_network(training: Training) -> None:
    """Try a step of a small network on dummy rows. The real one's size is not known yet."""
    _step([np.full(2, 0.5)] * 2, training, 0.01)


def train_network(
    cells: CellMatrix,
    shares: Sequence[Floats],
    order: Sequence[int],
    people: float,
    mechanism: DpSgd,
    training: Training,
    parent: Network | None,
    progress: Progress | None,
) -> tuple[Network, TrainingAudit]:
    """Train on one row of each person, with the columns in this order, and audit the run."""
    ordered = [shares[column] for column in order]
    step = _step(
        ordered, training, training.learning_rate or _learning_rate(mechanism, people, bool(parent))
    )
    model = step.spec.model
    for at, (to_hidden, head) in (
        enumerate(zip(model.to_hidden, model.heads, strict=True)) if parent else ()
    ):
        assert parent
        kernel = parent.kernels[at + 1].copy()
        kernel[-_HIDDEN_UNITS:] /= _HIDDEN_SCALE
        to_hidden.kernel.assign(parent.to_hidden[at])
        head.kernel.assign(kernel)
    trainer = Trainer(step, mechanism, people)
    rows = Batch(
        (np.ascontiguousarray(cells[list(order)].T),), np.zeros(cells.shape[1], np.float32)
    )
    canaries = trainer.train(rows, np.arange(len(rows)), average=True, progress=progress)
    return _in_numpy(model, ordered, order), audit_training(trainer, canaries)


def _learning_rate(mechanism: DpSgd, people: float, warm: bool) -> float:
    """A rate that is lower for noisier runs, and for one that starts from earlier weights."""
    noise = mechanism.noise_multiplier / (
        mechanism.sampling_rate * math.sqrt(mechanism.steps) * people
    )
    rate = min(0.05, max(0.003, 3e-4 / math.sqrt(noise))) * math.sqrt(500 / mechanism.steps)
    return rate * (2 / 3 if warm else 1)


def _step(shares: Sequence[Floats], training: Training, rate: float) -> Step:
    sizes = [len(of) for of in shares]

    def expand(cells: tf.Tensor) -> tf.Tensor:
        each = [tf.one_hot(tf.cast(cells[:, at], tf.int32), size) for at, size in enumerate(sizes)]
        return tf.concat(each, axis=1)

    model = _Autoregressive(shares)
    model(np.zeros((1, sum(sizes)), np.float32))
    loss = RowLoss(lambda _, outputs: outputs, "negative log-likelihood", from_logits=False)
    spec = ModelSpec(model, loss, SharedAdam(rate), expand, clip_quantile=training.clip_quantile)
    cells = np.random.default_rng(0).integers(0, sizes, (_DUMMY_ROWS, len(sizes)), np.int16)
    return checked_step(
        spec, Batch((cells,), np.zeros(_DUMMY_ROWS, np.float32)), training.clip_norm
    )


def _log_shares(shares: Sequence[float] | Floats) -> Floats:
    return np.asarray(np.log(np.maximum(shares, _LEAST_SHARE)))


def _in_numpy(model: _Autoregressive, shares: Sequence[Floats], order: Sequence[int]) -> Network:
    """Copy the weights, with the centring of the inputs folded into them."""

    def centred(kernel: Floats, of: Sequence[Floats]) -> list[Floats]:
        *parts, rest = np.split(kernel.astype(np.float64), np.cumsum([len(each) for each in of]))
        return [
            *(part - each @ part for part, each in zip(parts, of, strict=True)),
            _HIDDEN_SCALE * rest,
        ]

    to_hidden = [
        centred(layer.kernel.numpy(), [shares[at]])[0] for at, layer in enumerate(model.to_hidden)
    ]
    kernels = [
        np.concatenate(centred(head.kernel.numpy(), shares[: at + 1]))
        for at, head in enumerate(model.heads)
    ]
    return Network(
        order,
        [*to_hidden, np.zeros((len(shares[-1]), _HIDDEN_UNITS))],
        [np.zeros((_HIDDEN_UNITS, len(shares[0]))), *kernels],
        list(map(_log_shares, shares)),
    )
