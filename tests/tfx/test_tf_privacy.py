"""TensorFlow Privacy under the ledger, on the real library."""

# ruff: noqa: E402
import os
import re
import subprocess
import sys
from pathlib import Path

import keras as keras3
import numpy as np
import pytest
import tensorflow as tf
import tf_keras.api._v2.keras as keras2

# Other files of the same run import TensorFlow first, which fixes tf.keras as Keras 3. The tests
# that start a process of their own import in the documented order.
tf.keras = keras2

from dpops.integrations import tf_privacy

# isort: split
import tensorflow_privacy as tfp
from dp_accounting import rdp
from tensorflow_privacy.privacy.optimizers import dp_optimizer_keras

import dpops
from dpops.accounting.curve import ORDERS
from dpops.accounting.rdp import price
from dpops.integrations.tf_privacy.schedule import EMPTY, Schedule
from dpops.integrations.tf_privacy.settings import PrivacySettings
from dpops.integrations.tf_privacy.step import TfPrivacyStep
from dpops.learners.dp_sgd import step as own
from dpops.learners.dp_sgd.export import SavedModelPredictor
from dpops.learners.dp_sgd.losses import RowLoss
from dpops.ledger import models
from dpops.ledger.ledger import database_of
from dpops.noise.sampler import People
from dpops.targets.artifact import Artifact

layers, losses = tf.keras.layers, tf.keras.losses
PATHS = ["optimizer", "vectorized optimizer", "model", "fast model"]
BATCH, CLIP = 4, 0.5
# The least noise that dpops takes. Each weight's sum then moves by 0.001, and all of a small
# model's by about 0.005, so that BLUR is out of chance's reach.
QUIET, BLUR = 0.002, 0.02


@pytest.fixture(autouse=True)
def _unseeded():
    tf.random.set_seed(None)
    yield
    tf.random.set_seed(None)


@pytest.fixture
def ledger(ledger):
    ledger.create_budget("patients", epsilon=20.0, delta=1e-5, unit="patient")
    return ledger


def build(path, stack=None, *, noise=1.0, microbatches=None, loss=None, width=3, **compiling):
    """A model whose weights move by exactly the gradient."""
    stack = [layers.InputLayer((width,)), *(stack or [layers.Dense(3, "tanh"), layers.Dense(1)])]
    privacy = {"l2_norm_clip": CLIP, "noise_multiplier": noise, "num_microbatches": microbatches}
    if path.endswith("model"):
        registry = tfp.make_default_layer_registry() if path == "fast model" else None
        model = tfp.DPSequential(**privacy, layer_registry=registry, layers=stack)
        optimizer, reduction = tf.keras.optimizers.SGD(1.0), "auto"
    else:
        kind = tfp.DPKerasSGDOptimizer if path == "optimizer" else tfp.VectorizedDPKerasSGDOptimizer
        model, reduction = tf.keras.Sequential(stack), "none"
        optimizer = kind(**privacy, learning_rate=1.0)
    loss = (loss or losses.MeanSquaredError)(reduction=reduction)
    model.compile(**{"optimizer": optimizer, "loss": loss, **compiling})
    return model


def data(rows=40, width=3):
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, width)).astype(np.float32)
    return x, (x[:, 0] > 0).astype(np.float32)


def fit(model, ledger, x=None, y=None, **given):
    x, y = data() if x is None else (x, y)
    usual = {"epochs": 1, "batch_size": BATCH, "people": 40, "person": np.arange(len(x))}
    return tf_privacy.fit(
        model, x, y, ledger=ledger, **{"budget": "patients", "purpose": "test", **usual, **given}
    )


def flat(model):
    return np.concatenate([weight.ravel() for weight in model.get_weights()])


def summing(model, x, y, divisor=BATCH):
    """Gives the sum that the real trainer's step releases for the rows in some slots."""
    step, start = (
        TfPrivacyStep(model, PrivacySettings.from_model(model), BATCH),
        model.get_weights(),
    )

    def released(*slots):
        before = flat(model)
        step(own.Batch((x,), y), np.array(slots))
        moved = before - flat(model)
        model.set_weights(start)
        return moved * divisor

    return released


def own_clipped_sum(model, x, y):
    twin = keras3.Sequential(
        [keras3.Input((3,)), keras3.layers.Dense(3, "tanh"), keras3.layers.Dense(1)]
    )
    twin.set_weights(model.get_weights())
    learner = own.ModelSpec(twin, RowLoss.from_keras("mse"), keras3.optimizers.SGD())
    rows = own.Batch((x,), y)
    return own.Step(learner, rows, CLIP).gradient(rows, noise_multiplier=0.0, divisor=1.0)


def near(a, b):
    return np.linalg.norm(a - b) < BLUR


@pytest.mark.parametrize("path", PATHS)
def test_a_padded_batch_of_any_length_releases_the_clipped_sum_of_its_rows(path):
    x, y = data(12)
    y[:6] *= 50
    x[10, 0], x[11], y[11] = np.nan, 3e38, 3e38
    model = build(path, noise=QUIET, microbatches=BATCH)
    model.set_weights([np.linspace(-1, 1, w.size).reshape(w.shape) for w in model.get_weights()])
    released = summing(model, x, y)

    assert near(released(0, 1, 6, 7), own_clipped_sum(model, x[[0, 1, 6, 7]], y[[0, 1, 6, 7]]))
    assert near(released(*range(10)), own_clipped_sum(model, x[:10], y[:10]))
    assert near(released(*[EMPTY] * 10), 0)
    assert near(released(10, *[EMPTY] * 9), 0)
    assert np.linalg.norm(released(11, *[EMPTY] * 9)) == pytest.approx(CLIP, abs=BLUR)
    added = released(6, EMPTY, 7, 0, *[EMPTY] * 6) - released(7, 6, EMPTY, EMPTY)
    assert np.linalg.norm(added) == pytest.approx(CLIP, abs=BLUR)


@pytest.mark.parametrize(
    ("loss", "activation", "outputs"),
    [
        (losses.BinaryCrossentropy, "sigmoid", 1),
        (losses.SparseCategoricalCrossentropy, "softmax", 3),
    ],
)
def test_fast_clipping_holds_its_bound_where_probabilities_saturate(loss, activation, outputs):
    model = build("fast model", [layers.Dense(outputs, activation)], noise=QUIET, loss=loss)
    x, y = np.full((2, 3), 1000, np.float32), np.float32([0, 1])
    released = summing(model, x, y)
    norms = [np.linalg.norm(released(row, *[EMPTY] * 9)) for row in (0, 1)]
    assert max(norms) == pytest.approx(CLIP, abs=BLUR)


@pytest.mark.parametrize("fast", [False, True])
def test_a_functional_models_regularizer_does_not_follow_the_length_of_the_batch(fast):
    inputs = tf.keras.Input((3,))
    outputs = layers.Dense(1, kernel_initializer="ones", kernel_regularizer="l2")(inputs)
    registry = tfp.make_default_layer_registry() if fast else None
    model = tfp.DPModel(CLIP, QUIET, layer_registry=registry, inputs=inputs, outputs=outputs)
    model.compile(tf.keras.optimizers.SGD(1.0), losses.MeanSquaredError())
    assert tf_privacy.mechanism(model, epochs=1, batch_size=BATCH, people=40).steps == 10
    assert PrivacySettings.from_model(model).path == ("fast model" if fast else "model")
    released = summing(model, np.ones((1, 3), np.float32), np.float32([100]))
    penalty = BATCH * np.float32([0.02, 0.02, 0.02, 0])
    assert near(released(*[EMPTY] * 20), penalty)
    assert near(released(0, *[EMPTY] * 9), penalty - CLIP / 2)


def test_a_model_compiled_again_is_clipped_under_its_new_loss():
    model = build("fast model", [layers.Dense(1)], noise=QUIET)
    model._make_clipping_loss()
    model.compile(tf.keras.optimizers.SGD(1.0), losses.MeanAbsoluteError())
    released = summing(model, np.ones((1, 3), np.float32), np.float32([100]))
    assert np.linalg.norm(released(0, *[EMPTY] * 3)) == pytest.approx(CLIP, abs=BLUR)


@pytest.mark.parametrize(
    ("path", "microbatches", "compiling"),
    [*((path, 2, {}) for path in PATHS[:3]), ("optimizer", 1, {"loss": "mse"})],
)
def test_one_row_moves_a_shared_microbatch_by_two_clip_norms(path, microbatches, compiling):
    model = build(path, [layers.Dense(1)], noise=QUIET, microbatches=microbatches)
    if compiling:
        model.compile(model.optimizer, **compiling)
    x, y = np.ones((2, 3), np.float32), np.float32([100, -1000])
    released = summing(model, x, y, divisor=microbatches)
    moved = released(0, 1, EMPTY, EMPTY) - released(0, EMPTY, EMPTY, EMPTY)
    assert np.linalg.norm(moved) == pytest.approx(2 * CLIP, abs=BLUR)
    run = tf_privacy.mechanism(model, epochs=3, batch_size=BATCH, people=40, sampling="shuffle")
    assert (run.sampling_rate, run.steps, run.noise_multiplier) == (1, 3, pytest.approx(QUIET / 2))


@pytest.mark.parametrize(
    ("path", "sampling", "microbatches"),
    [
        *((path, "poisson", None) for path in PATHS),
        *((path, "shuffle", 2) for path in PATHS[:3]),
        ("fast model", "shuffle", BATCH),
    ],
)
def test_every_step_adds_fresh_noise_of_the_charged_size(path, sampling, microbatches, ledger):
    # Inputs of zero give the kernel no gradient, so it moves by the noise alone. There are three
    # times as many people as declared, so most Poisson samples pass the usual length.
    stack = [layers.Dense(1, kernel_initializer="zeros")]
    model = build(path, stack, noise=3.0, microbatches=microbatches, width=20_000)
    x, y = np.zeros((120, 20_000), np.float32), np.ones(120)
    run = fit(model, ledger, x, y, epochs=2, sampling=sampling).charge.mechanism

    expected = (0.1, 3.0, 20) if sampling == "poisson" else (1, 1.5, 2)
    assert (run.sampling_rate, run.noise_multiplier, run.steps) == expected
    assert model.optimizer.iterations.numpy() == 20
    deviation = 3.0 * CLIP * 20**0.5 / (microbatches or BATCH)
    assert model.get_weights()[0].std() == pytest.approx(deviation, rel=0.03)


NOISE_OF_A_PROCESS = """
import sys
import dpops
from dpops.integrations import tf_privacy
import numpy as np, tensorflow as tf, tensorflow_privacy as tfp

ledger = dpops.Ledger.create(sys.argv[1])
ledger.create_budget("b", epsilon=20.0, delta=1e-5)
dense = tf.keras.layers.Dense(1, input_shape=(3,), kernel_initializer="zeros")
model = tfp.DPSequential(1.0, 1.0, use_xla=True, layers=[dense])
model.compile("sgd", "mse", jit_compile=True)
tf_privacy.fit(model, np.zeros((4, 3)), np.zeros(4), person=range(4), epochs=1, batch_size=4,
               people=4, ledger=ledger, budget="b", purpose="test")
print(model.get_weights()[0].tolist())
"""


def python(*arguments):
    plain = {name: value for name, value in os.environ.items() if name != "TF_USE_LEGACY_KERAS"}
    done = subprocess.run([sys.executable, *arguments], env=plain, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_two_processes_draw_different_noise_though_the_model_asks_for_xla(tmp_path):
    first, second = (python("-c", NOISE_OF_A_PROCESS, f"sqlite:///{tmp_path}/{n}") for n in "ab")
    assert first != second


def test_importing_too_late_is_refused_with_the_remedy():
    late = """
import dpops, tensorflow as tf
tf.keras.Model
try:
    from dpops.integrations import tf_privacy
except dpops.InputError as error:
    print(error)
"""
    assert "TF_USE_LEGACY_KERAS=1" in python("-c", late)


def schedule(sampling, people=100):
    return Schedule.from_settings(
        PrivacySettings.from_model(build("model")), 50, 10, people, sampling
    )


@pytest.mark.parametrize("count", [37, 100, 450])
def test_a_shuffle_has_a_public_shape_and_takes_a_person_once_an_epoch(count):
    person_index = np.arange(3 * count) // 3
    epochs = np.array(
        list(schedule("shuffle", 95).batches(People.from_person_index(person_index)))
    ).reshape(50, 100)
    for epoch in epochs:
        taken = person_index[epoch[epoch != EMPTY]]
        assert len(taken) == len(set(taken)) == min(count, 100)
    assert (epochs != EMPTY).any(axis=0).all()


@pytest.mark.parametrize("count", [100, 1000])
def test_a_poisson_sample_is_never_cut_short(count):
    person_index = np.arange(3 * count) // 3
    taken = [
        person_index[b[b != EMPTY]]
        for b in schedule("poisson").batches(People.from_person_index(person_index))
    ]
    sizes = [len(set(people)) for people in taken]
    assert sizes == [len(people) for people in taken]
    assert len(sizes) == 500
    assert np.mean(sizes) == pytest.approx(count / 10, rel=0.08)
    assert np.var(sizes) == pytest.approx(count * 0.09, rel=0.4)


@pytest.mark.parametrize(
    ("sampling", "line"), [("shuffle", "once per epoch"), ("poisson", r"Poisson sampling \(\*\)")]
)
def test_epsilon_agrees_with_the_privacy_statement_at_equal_orders(sampling, line, monkeypatch):
    accountant = rdp.RdpAccountant
    model = build("vectorized optimizer", noise=2.5)
    run = tf_privacy.mechanism(model, epochs=5, batch_size=250, people=60_000, sampling=sampling)
    ours = price(run).epsilon(1e-6)
    monkeypatch.setattr(rdp, "RdpAccountant", lambda: accountant(list(ORDERS)))
    statement = tfp.compute_dp_sgd_privacy_statement(
        60_000, 250, 5, 2.5, 1e-6, used_microbatching=sampling == "shuffle"
    )
    assert ours == pytest.approx(float(re.search(rf"{line}: +(\S+)", statement)[1]), abs=6e-4)


def with_layer(path, layer):
    return build(path, [layers.Dense(3), layer, layers.Dense(1)])


def with_optimizer(optimizer):
    return build("optimizer", optimizer=optimizer)


def shared():
    twice = layers.Dense(3)
    return build("fast model", [twice, twice, layers.Dense(1)])


def added_loss():
    inputs = tf.keras.Input((3,))
    outputs = layers.Dense(1)(inputs)
    model = tfp.DPModel(CLIP, 1.0, inputs=inputs, outputs=outputs)
    model.add_loss(tf.reduce_sum(outputs))
    model.compile("sgd", "mse")
    return model


def recompiled(path, loss):
    model = build(path)
    model.compile(model.optimizer, loss)
    return model


def seeded():
    tf.random.set_seed(1)
    return build("model")


class Subclassed(tfp.DPSequential):
    pass


def subclassed():
    model = Subclassed(CLIP, 1.0, layers=[layers.Dense(1, input_shape=(3,))])
    model.compile("sgd", "mse")
    return model


REFUSED = {
    "no price for the optimizer": lambda: with_optimizer("sgd"),
    "tree aggregation": lambda: with_optimizer(
        dp_optimizer_keras.DPFTRLTreeAggregationOptimizer(1.0, 1.0, build("model"))
    ),
    "accumulation": lambda: with_optimizer(tfp.DPKerasSGDOptimizer(1.0, 1.0, None, 2)),
    "plain optimizer": lambda: build("model", optimizer=tfp.DPKerasSGDOptimizer(1.0, 1.0)),
    "subclassed": subclassed,
    "noise_multiplier": lambda: build("model", noise=0.0),
    "multiple of num_microbatches": lambda: build("model", microbatches=3),
    "one row in each microbatch": lambda: build("model", microbatches=2),
    "microbatch of several rows": lambda: build("fast model", microbatches=2),
    "one value for a whole batch": lambda: recompiled("optimizer", "mse"),
    "default reduction": lambda: recompiled("fast model", losses.Huber(reduction="sum")),
    "one of Keras's": lambda: recompiled("model", lambda y, out: out - tf.reduce_mean(out)),
    "axis or": lambda: recompiled("model", losses.BinaryCrossentropy(axis=0)),
    "ignore_class": lambda: recompiled(
        "model", losses.SparseCategoricalCrossentropy(ignore_class=0)
    ),
    "loss_weights": lambda: build("fast model", loss_weights=[10.0]),
    "used twice": shared,
    "off while fast clipping": lambda: with_layer("fast model", layers.Dropout(0.5)),
    "has a seed": lambda: with_layer("model", layers.Dropout(0.5, seed=1)),
    "exact statistics. Remove": lambda: with_layer("optimizer", layers.BatchNormalization()),
    "adapt": lambda: with_layer("model", layers.Normalization()),
    "first axis": lambda: with_layer("model", layers.Softmax(axis=0)),
    "overflow": lambda: with_layer("model", layers.Activation("exponential")),
    "activity": lambda: with_layer("model", layers.Dense(3, activity_regularizer="l2")),
    "padding included": lambda: with_layer("optimizer", layers.Dense(3, kernel_regularizer="l2")),
    "AddLoss": added_loss,
    "global seed": seeded,
    "dummy rows": lambda: build("model", width=5),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_what_has_no_price_is_refused_for_free(reason, ledger):
    with pytest.raises(dpops.InputError, match=reason):
        fit(REFUSED[reason](), ledger)
    assert ledger.status("patients").used == 0


def test_xla_auto_clustering_and_op_determinism_are_refused(ledger, monkeypatch):
    from tensorflow.python.framework import config

    model = build("model")
    config.enable_op_determinism()
    try:
        with pytest.raises(dpops.InputError, match="determinism"):
            fit(model, ledger)
    finally:
        config.disable_op_determinism()
    monkeypatch.setenv("TF_XLA_FLAGS", "--tf_xla_auto_jit=2")
    with pytest.raises(dpops.InputError, match="auto-clustering"):
        fit(model, ledger)


def test_the_unit_of_the_budget_decides_whether_ids_are_needed(ledger):
    ledger.create_budget("visits", epsilon=20.0, delta=1e-5, unit="row")
    model = build("fast model")
    with pytest.raises(dpops.InputError, match="protects only a row"):
        fit(model, ledger, person=None)
    with pytest.raises(dpops.InputError, match="Leave out person"):
        fit(model, ledger, budget="visits")
    with pytest.warns(UserWarning, match="for each row, not for each person"):
        fit(model, ledger, budget="visits", person=None)


def test_a_run_that_the_budget_cannot_pay_for_changes_nothing(ledger):
    model = build("fast model", noise=0.1)
    before = flat(model)
    with pytest.raises(dpops.BudgetExceeded):
        fit(model, ledger)
    assert (flat(model) == before).all()
    assert model.optimizer.iterations.numpy() == 0


def test_an_interrupted_run_stays_charged_and_is_undone(ledger, monkeypatch):
    model, batches = build("fast model", optimizer="adam"), Schedule.batches

    def interrupted(self, people):
        yield from batches(self, people)
        raise KeyboardInterrupt

    monkeypatch.setattr(Schedule, "batches", interrupted)
    before = flat(model)
    with pytest.raises(KeyboardInterrupt):
        fit(model, ledger)
    assert (flat(model) == before).all()
    assert not any(variable.numpy().any() for variable in model.optimizer.variables())
    assert ledger.status("patients").used > 0


@pytest.mark.parametrize("path", ["vectorized optimizer", "model"])
def test_only_the_weights_come_out_and_a_second_run_adds_to_epsilon(path, ledger, capfd):
    stack = [
        *(layers.Reshape((3, 1)), layers.Conv1D(2, 2), layers.Flatten(), layers.Dropout(0.2)),
        *(layers.BatchNormalization(trainable=False), layers.Dense(1)),
    ]
    model = build(path, stack, noise=2.0, metrics=["mae"])
    first, second = fit(model, ledger), fit(model, ledger)

    assert second.epsilon == pytest.approx(ledger.status("patients").epsilon_spent)
    assert second.epsilon > first.epsilon
    assert not capfd.readouterr().out
    assert model.history is None
    assert not any(v.numpy().any() for metric in model.metrics for v in metric.variables)
    with database_of(ledger).read() as session:
        stored = models.with_digest(session, second.digest)
        artifact = Artifact.from_row(stored)
        assert stored.card["learner"] == "tensorflow_privacy"
    x, exported = data()[0], SavedModelPredictor(artifact)
    assert len(exported.weights) == len(model.weights)
    assert exported.predict({"inputs": x}, len(x))["outputs"] == pytest.approx(
        model(x).numpy(), abs=1e-4
    )
    assert not second.gate().passed


def test_the_example_trains_measures_and_deploys(tmp_path):
    python(Path(__file__).parents[2] / "examples/tf_privacy/migrate.py", tmp_path)
    assert (tmp_path / "risk/1/saved_model.pb").is_file()
