"""Measuring, gating and deploying what `dpops.fit` returns."""

import subprocess
import sys

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import dpops
from dpops.learners.saved_model.backend import keras

RUN = dpops.DpSgd(sampling_rate=0.1, noise_multiplier=2, steps=60)
MEASURING = dpops.Gaussian(noise_multiplier=1)
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(20_000, 3)).astype(np.float32)
Y = 2 * X[:, 0] + RANDOM.logistic(size=len(X)) > 0
MEMBERS, HELD_OUT = (X[:10_000], Y[:10_000]), (X[10_000:], Y[10_000:])


@pytest.fixture
def pay(ledger):
    ledger.create_budget("people", epsilon=10_000, delta=1e-5)
    return lambda mechanism=MEASURING: ledger.charge("people", mechanism, purpose="test")


def fitted(charge, rows=MEMBERS, loss="binary_crossentropy", last=(1, "sigmoid"), rate=0.1):
    model = keras.Sequential([keras.layers.Dense(*last, kernel_initializer="zeros")])
    model.compile(keras.optimizers.Adam(rate), loss)
    return dpops.fit(model, *rows, charge=charge, people=len(rows[0]))


def codes(verdict):
    return {reason.code for reason in verdict.objections}


LOAD = """
import sys
sys.modules["dpops"] = None
import tensorflow as tf
serve = tf.saved_model.load(sys.argv[1])
print(float(serve.signatures["serving_default"](inputs=tf.ones((1, 3)))["outputs"][0, 0]))
"""


def test_a_model_ships_only_once_measured_and_loads_without_dpops(pay, tmp_path):
    trained, folder = fitted(pay(RUN)), tmp_path / "serving/risk"
    assert codes(trained.gate()) == {"no_audit"}
    with pytest.raises(dpops.Blocked, match="not been measured"):
        trained.deploy(folder)
    assert not list(folder.glob("*"))

    charge = pay()
    found = trained.measure(MEMBERS, HELD_OUT, charge=charge)
    exact = roc_auc_score(HELD_OUT[1], trained.model(HELD_OUT[0]))
    assert found.quality["auc"].value == pytest.approx(exact, abs=0.02)
    assert found.attack_auc.value == pytest.approx(0.5, abs=0.03)
    with pytest.raises(dpops.InputError, match="its one result"):
        trained.measure(MEMBERS, HELD_OUT, charge=charge)
    assert codes(trained.gate(min_auc=0.99)) == {"quality"}
    with pytest.raises(dpops.InputError, match="min_auc"):
        trained.gate(min_aux=0.5)

    score = float(trained.model(np.ones((1, 3)))[0, 0])
    trained.model.set_weights([0 * weight for weight in trained.model.get_weights()])
    path = trained.deploy(folder, min_auc=0.8)
    assert path == trained.deploy(folder, min_auc=0.8) == folder / "1"
    ran = subprocess.run([sys.executable, "-c", LOAD, path], capture_output=True, check=True)
    assert float(ran.stdout) == pytest.approx(score, abs=1e-6)


def test_a_refused_measurement_leaves_its_charge_usable(pay):
    trained, charge = fitted(pay(RUN)), pay()
    for bad in [X, (X[:, :2], Y), (X, Y[1:]), (X, X), (X, 5 * Y + 1), (X, np.full(len(X), np.nan))]:
        with pytest.raises(dpops.InputError):
            trained.measure(MEMBERS, bad, charge=charge)
    # Ten people, however many rows they have, are too few.
    trained.measure(MEMBERS, (*HELD_OUT, np.arange(10_000) % 10), charge=charge)
    assert codes(trained.gate()) == {"audit_inconclusive"}


@pytest.mark.parametrize("one_hot", [False, True])
def test_accuracy_of_several_classes(pay, one_hot):
    classes = X.argmax(axis=1)
    y = np.eye(3)[classes] if one_hot else classes
    kind = "CategoricalCrossentropy" if one_hot else "SparseCategoricalCrossentropy"
    members, loss = (X[:10_000], y[:10_000]), getattr(keras.losses, kind)(from_logits=True)
    trained = fitted(pay(RUN), members, loss, last=(3,))
    found = trained.measure(members, (X[10_000:], y[10_000:]), charge=pay())
    exact = np.mean(np.argmax(trained.model(X[10_000:]), axis=1) == classes[10_000:])
    assert found.quality["accuracy"].value == pytest.approx(exact, abs=0.01)
    assert trained.gate(min_accuracy=0.8).passed


def test_a_regression_needs_its_range(pay):
    y = X[:, 0] + X[:, 1] * X[:, 2]
    members, held_out, charge = (X[:10_000], y[:10_000]), (X[10_000:], y[10_000:]), pay()
    trained = fitted(pay(RUN), members, "mse", last=(1,))
    with pytest.raises(dpops.InputError, match="label_range"):
        trained.measure(members, held_out, charge=charge)
    found = trained.measure(members, held_out, charge=charge, label_range=(-10, 10))
    exact = np.abs(np.ravel(trained.model(held_out[0])) - held_out[1]).mean()
    assert found.quality["mae"].value == pytest.approx(exact, abs=0.05)


def test_a_model_that_memorised_random_labels_is_blocked(pay):
    random = np.random.default_rng(1)
    x, y = random.normal(size=(1200, 1500)) / 1500**0.5, random.integers(0, 8, 1200)
    members, held_out = (x[:600], y[:600]), (x[600:], y[600:])
    run = dpops.DpSgd(sampling_rate=1, noise_multiplier=0.2, steps=40)
    trained = fitted(pay(run), members, "sparse_categorical_crossentropy", last=(8, "softmax"))
    found = trained.measure(members, held_out, charge=pay(dpops.Gaussian(noise_multiplier=0.1)))
    assert found.attack_auc.value > 0.9
    assert codes(trained.gate()) == {"audit_failed"}


def test_a_model_that_diverged_is_stored_and_blocked(pay):
    trained = fitted(pay(RUN), loss="mse", last=(1,), rate=float("inf"))
    assert not trained.measure(MEMBERS, HELD_OUT, charge=pay(), label_range=(0, 1)).finite
    assert codes(trained.gate()) == {"not_finite"}


def test_a_projects_gate_refuses_a_model_that_another_budget_paid_for(clinic):
    clinic.ready()
    ledger = dpops.Ledger.open(clinic.project.ledger_url)
    ledger.create_budget("sandbox", epsilon=1000, delta=1e-5)
    trained = fitted(ledger.charge("sandbox", RUN, purpose="test"))
    trained.measure(MEMBERS, HELD_OUT, charge=ledger.charge("sandbox", MEASURING, purpose="test"))
    assert 'not "patients"' in clinic("rollback", trained.digest).out
    with pytest.raises(dpops.InputError, match="its own gate"):
        trained.deploy(clinic.serving)
    assert clinic.versions == []


def test_a_column_of_nan_is_refused_before_the_claim(pay):
    charge, gaps = pay(RUN), X * [1, np.nan, 1]
    with pytest.raises(dpops.InputError, match="Most rows of x"):
        fitted(charge, (gaps, Y))
    assert fitted(charge).epsilon > 0


def test_a_warm_start_must_fit_its_recipients_allowance_whole(pay, ledger):
    first = fitted(pay(RUN))
    ledger.allow("people", "lab", epsilon=1.2 * first.epsilon, name="Officer", reason="Contract")
    charge = ledger.charge("people", RUN, purpose="test", recipient="lab")
    with pytest.raises(dpops.BudgetExceeded, match='allowance of "lab"'):
        dpops.fit(first.model, *MEMBERS, charge=charge, people=10_000)
    assert fitted(charge).epsilon == first.epsilon


def test_a_warm_start_from_another_budget_keeps_its_ancestors(pay, ledger):
    first = fitted(pay(RUN))
    ledger.create_budget("others", epsilon=3, delta=1e-5)
    faint = dpops.DpSgd(sampling_rate=0.1, noise_multiplier=99, steps=1)
    charge = ledger.charge("others", faint, purpose="test")
    second = dpops.fit(first.model, *MEMBERS, charge=charge, people=10_000)
    assert second.epsilon == first.epsilon
    ledger.spend("people", dpops.Zcdp(rho=1e4), purpose="leak", happened=True)
    assert "overdrawn" in codes(second.gate())


def test_several_yes_or_no_labels_are_measured(pay):
    y = (X > 0).astype(np.float32)
    members, held_out = (X[:10_000], y[:10_000]), (X[10_000:], y[10_000:])
    trained = fitted(pay(RUN), members, last=(3, "sigmoid"))
    found = trained.measure(members, held_out, charge=pay())
    all_right = np.equal(np.asarray(trained.model(held_out[0])) > 0.5, held_out[1]).all(axis=1)
    assert found.quality["accuracy"].value == pytest.approx(all_right.mean(), abs=0.01)
    assert found.quality["auc"].value > 0.95


def test_one_held_out_row_cannot_move_the_others_scores(pay):
    guessing = keras.layers.Lambda(lambda x: keras.ops.where(keras.ops.max(x) > 8, -x, x))
    last = keras.layers.Dense(1, "sigmoid", kernel_initializer="zeros")
    model = keras.Sequential([guessing, last])
    model.compile(keras.optimizers.Adam(0.1), "binary_crossentropy")
    trained = dpops.fit(model, *MEMBERS, charge=pay(RUN), people=10_000)
    x = np.concatenate([np.full((1, 3), 9, np.float32), HELD_OUT[0][1:]])
    found = trained.measure(MEMBERS, (x, HELD_OUT[1]), charge=pay())
    exact = roc_auc_score(HELD_OUT[1], model(HELD_OUT[0]))
    assert found.quality["auc"].value == pytest.approx(exact, abs=0.02)
