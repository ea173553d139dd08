import numpy as np
import pytest

import dpops
from dpops.accounting.rdp import price
from dpops.learners.dp_sgd import trainer
from dpops.learners.saved_model.backend import keras, tf

layers = keras.layers
RUN = dpops.DpSgd(sampling_rate=0.1, noise_multiplier=2.0, steps=10)
X = np.random.default_rng(0).normal(size=(200, 4))
Y = (X[:, 0] > 0).astype(int)


def compiled(*parts, loss="mse", optimizer="adam"):
    model = keras.Sequential([keras.Input((4,)), *parts, layers.Dense(1)])
    model.compile(optimizer, loss)
    return model


def epsilon_of(runs):
    return pytest.approx(sum([price(RUN)] * (runs - 1), price(RUN)).epsilon(1e-5))


@pytest.fixture
def pay(ledger):
    ledger.create_budget("patients", epsilon=10, delta=1e-5, typical=RUN)
    return lambda mechanism=RUN: ledger.charge("patients", mechanism, purpose="test")


def fit(model, charge, x=X, y=Y, **options):
    return dpops.fit(model, x, y, charge=charge, **{"people": 200} | options)


def test_the_python_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = np.random.default_rng(0).normal(size=(60_000, 4))
    y = x[:, :3].argmax(axis=1)
    model = keras.Sequential([layers.Dense(16, "tanh"), layers.Dense(3, "softmax")])
    model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics=["acc"])

    ledger = dpops.Ledger.create("sqlite:///ledger.db")
    run = dpops.DpSgd(sampling_rate=0.01, noise_multiplier=2.0, steps=1000)
    ledger.create_budget("patients", epsilon=3.0, delta=1e-5, unit="patient", typical=run)
    charge = ledger.charge("patients", run, purpose="monthly retraining")
    trained = dpops.fit(model, x, y, charge=charge, people=60_000, clip_norm=1.0)

    assert ledger.status("patients").epsilon_spent == pytest.approx(0.68619, abs=1e-5)
    assert trained.epsilon == pytest.approx(0.68619, abs=1e-5)
    assert model.evaluate(x[:999], y[:999], verbose=0)[1] > 0.9


def adapted():
    layer = layers.Normalization()
    layer.adapt(X)
    return layer


def centred_on_the_batch():
    x = keras.Input((4,))
    return keras.Model(x, x - keras.ops.mean(x, axis=0, keepdims=True))


def with_an_outside_variable():
    slope = keras.Variable(0.5)
    return layers.Activation(lambda x: x * slope)


class InTraining(layers.Layer):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def call(self, x, training=False):
        return self.function(x) if training else x


class Remembering(layers.Layer):
    def __init__(self, when):
        super().__init__()
        self.when = when

    def build(self, shape):
        self.total = self.add_weight(shape=(), initializer="zeros", trainable=False)

    def call(self, x, training=False):
        if training == self.when:
            self.total.assign_add(keras.ops.sum(x))
        return x


REFUSED_LAYERS = {
    'BatchNormalization "inner".*freeze it': lambda: keras.Sequential(
        [layers.BatchNormalization(name="inner")]
    ),
    "Normalization.*public mean": adapted,
    "float16.*Use float32": lambda: layers.Dense(2, dtype="mixed_float16"),
    "changes a variable": lambda: Remembering(when=True),
    "changes a variable as it runs": lambda: Remembering(when=False),
    "TensorFlow's own generator": lambda: InTraining(lambda x: x + tf.random.normal(tf.shape(x))),
    "lets values out": lambda: InTraining(lambda x: (tf.print(x), x)[1]),
    "depends on the other rows": centred_on_the_batch,
    "cannot be exported": with_an_outside_variable,
}


def test_a_refused_fit_names_the_cause_and_leaves_the_charge_usable(pay):
    charge = pay()
    two_classes = keras.Sequential([layers.Dense(2, "softmax")])
    two_classes.compile("sgd", "sparse_categorical_crossentropy")
    own_loss = keras.Sequential([layers.Dense(2, "softmax")])
    own_loss.compile("sgd", lambda y, out: keras.losses.sparse_categorical_crossentropy(y, out))
    refusals = [
        *((cause, compiled(layer()), {}) for cause, layer in REFUSED_LAYERS.items()),
        ("compiled", keras.Sequential([layers.Dense(1)]), {}),
        ("whole batch", compiled(loss=lambda y, out: keras.ops.mean((y - out) ** 2)), {}),
        ("numbered from 0", own_loss, {"y": Y + 1}),
        ("class numbers", two_classes, {"y": Y + 1}),
        ("one entry for each row", compiled(), {"y": Y[1:]}),
        ("x's shape", compiled(), {"x": X[:, :3]}),
        ("array of numbers", compiled(), {"x": [["secret"] * 4] * 200}),
        ("id that is missing", compiled(), {"person": [None, *range(199)]}),
        ("people", compiled(), {"people": 0}),
        ("clip_norm", compiled(), {"clip_norm": np.nan}),
    ]
    for cause, model, options in refusals:
        with pytest.raises(dpops.InputError, match=cause) as refusal:
            fit(model, charge, **options)
        assert "secret" not in str(refusal.value)
    assert fit(compiled(), charge).epsilon == epsilon_of(1)


def test_a_charge_pays_for_one_fit_of_its_own_kind(pay):
    charge = pay()
    fit(compiled(), charge)
    with pytest.raises(dpops.InputError, match="its one result"):
        fit(compiled(), charge)
    with pytest.raises(dpops.InputError, match="needs a charge for a DpSgd"):
        fit(compiled(), pay(dpops.Gaussian(noise_multiplier=9)))


def test_frozen_batch_normalization_and_dropout_train(pay):
    frozen = layers.BatchNormalization(trainable=False)
    public = layers.Normalization(mean=0, variance=2)
    model = compiled(public, layers.Dense(4), frozen, layers.Dropout(0.3))
    statistics, kernel = frozen.get_weights(), model.get_weights()[0]
    fit(model, pay())
    np.testing.assert_array_equal(frozen.get_weights(), statistics)
    assert not np.array_equal(model.get_weights()[0], kernel)


def test_a_models_epsilon_includes_its_warm_starts(pay):
    first, copy = compiled(), compiled()
    assert [fit(first, pay()).epsilon for _ in range(2)] == [epsilon_of(1), epsilon_of(2)]
    copy.set_weights(first.get_weights())
    assert fit(copy, pay()).epsilon == epsilon_of(3)
    assert fit(compiled(), pay()).epsilon == epsilon_of(1)


def test_momentum_kept_from_an_earlier_fit_counts_as_a_warm_start(pay):
    model = compiled()
    fresh = model.get_weights()
    fit(model, pay())
    model.set_weights(fresh)
    assert fit(model, pay()).epsilon == epsilon_of(2)


def test_an_interrupted_fit_leaves_nothing_that_a_later_epsilon_would_miss(pay, monkeypatch):
    model, charge, train = compiled(), pay(), trainer.Trainer.train
    fresh = model.get_weights()

    def interrupted(*arguments, **options):
        train(*arguments, **options)
        raise KeyboardInterrupt

    monkeypatch.setattr(trainer.Trainer, "train", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fit(model, charge)
    np.testing.assert_equal(model.get_weights(), fresh)
    assert not any(np.any(v.numpy()) for v in model.optimizer.variables if v.ndim)
    with pytest.raises(dpops.InputError, match="its one result"):
        fit(model, charge)
