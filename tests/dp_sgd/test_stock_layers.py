"""Each stock Keras layer trains, or is refused for free by its name and its true cause.

A case takes seconds, so `make test` runs the refusals and a few others. `make test-long` runs
the rest.
"""

import numpy as np
import pytest

import dpops
from dpops.learners.dp_sgd.audit import audit_training
from dpops.learners.dp_sgd.export import SavedModelPredictor
from dpops.learners.saved_model.backend import keras, tf
from dpops.ledger import models
from dpops.ledger.ledger import database_of
from dpops.targets.artifact import Artifact
from tests.dp_sgd.stock_layers import CASES, ROWS, WITHOUT_A_CASE

pytestmark = pytest.mark.filterwarnings("ignore:No fast rule", "ignore:.*trained weights")

RUN = dpops.DpSgd(sampling_rate=0.1, noise_multiplier=5, steps=4)
Y = np.arange(ROWS, dtype=np.float32) % 2
QUICK = {"LSTM(2)", "StringLookup(vocabulary=['east', 'übel'], mask_token='')"}


@pytest.fixture
def charge(ledger):
    ledger.create_budget("people", epsilon=10, delta=1e-5)
    return ledger.charge("people", RUN, purpose="test")


def test_every_public_layer_has_a_case():
    def kinds(names):
        found = (getattr(keras.layers, name) for name in names)
        return {kind for kind in found if isinstance(kind, type) and issubclass(kind, keras.Layer)}

    assert kinds(dir(keras.layers)) == kinds([*(case.layer for case in CASES), *WITHOUT_A_CASE])
    assert {str(case) for case in CASES} >= QUICK


def test_refusals_name_the_layer_and_the_cause_and_leave_the_charge_usable(charge):
    for case in (case for case in CASES if case.refused):
        with pytest.raises(dpops.InputError, match=f'{case.layer} "\\w+" [^\n]*{case.refused}'):
            dpops.fit(case.model(), case.x, Y, charge=charge, people=ROWS)
    assert dpops.fit(CASES[0].model(), CASES[0].x, Y, charge=charge, people=ROWS).epsilon > 0


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, id=str(case), marks=() if str(case) in QUICK else pytest.mark.long)
        for case in CASES
        if not case.refused
    ],
)
def test_a_layer_trains_and_is_exported_as_keras_computes_it(case, charge, monkeypatch):
    audited = []

    def recorded(trainer, canaries):
        audited.extend([trainer.step, audit_training(trainer, canaries)])
        return audited[-1]

    monkeypatch.setitem(dpops.fit.__globals__, "audit_training", recorded)
    keras.utils.set_random_seed(0)
    model = case.model()
    trained = dpops.fit(model, case.x, Y, charge=charge, people=10**4)
    step, audit = audited
    assert [check for check in audit.direct if not check.passed] == []

    x = case.x.astype(step.example_batch.inputs[0].dtype)
    with database_of(charge.ledger).read() as session:
        stored = models.with_digest(session, trained.digest)
        exported = SavedModelPredictor(Artifact.from_row(stored))
    alone = np.concatenate([model(tf.constant(row[None]), training=False) for row in x[:4]])
    assert exported.predict({"inputs": x[:4]}, 4)["outputs"] == pytest.approx(alone, abs=1e-4)

    if not case.random:
        expected = sum(clipped_gradient(model, x[i : i + 1], Y[i]) for i in range(4))
        rows = type(step.example_batch)((x[:4],), Y[:4])
        assert step.gradient(rows, 0, 1) == pytest.approx(expected, abs=1e-3)


def clipped_gradient(model, x, y):
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum((model(tf.constant(x), training=True) - y) ** 2) + sum(model.losses)
    variables = [variable.value for variable in model.trainable_variables]
    parts = tape.gradient(loss, variables, unconnected_gradients="zero")
    flat = np.concatenate([np.ravel(tf.convert_to_tensor(part)) for part in parts])
    return flat / max(1, np.linalg.norm(flat))
