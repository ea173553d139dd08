"""No row can move another's score or gradient, whatever the model computes."""

import json

import numpy as np
import pytest

import dpops
from dpops.data.columns import Text
from dpops.learners.dp_sgd.checks import checked_step
from dpops.learners.dp_sgd.encoder import NetworkEncoder
from dpops.learners.dp_sgd.export import (
    NOTES,
    SavedModelPredictor,
    TablePredictor,
    export_tabular,
    keras_exporter,
)
from dpops.learners.dp_sgd.losses import RowLoss
from dpops.learners.dp_sgd.row_by_row import map_rows, row_by_row
from dpops.learners.dp_sgd.step import Batch, ModelSpec, Step
from dpops.learners.saved_model.backend import keras, pfor, tf
from dpops.learners.saved_model.signatures import encoded
from dpops.project.schema import DeclaredFeature, Label, Schema
from dpops.targets.artifact import Artifact

X = np.random.default_rng(0).uniform(size=(6, 3)).astype(np.float32)
WITH_A_NINE = np.concatenate([X, np.full((1, 3), 9, np.float32)])
ENCODING = Schema(
    features={"age": DeclaredFeature(range=(0, 1)), "plan": DeclaredFeature(values=("a", "b"))},
    label=Label(column="y", positive=("1",)),
)


def guessing_the_scale(x):
    return tf.where(tf.reduce_max(x) > 2, x / 255, x)


def centred(x):
    return x - tf.reduce_mean(x, axis=0) / 2


def model_with(function, inputs=3, **dense):
    parts = keras.Input((inputs,)), keras.layers.Lambda(function), keras.layers.Dense(1, **dense)
    return keras.Sequential(list(parts))


def served(artifact, folder):
    """The signature as a server loads it, with none of dpops's code around it."""
    artifact.unpack(folder)
    return tf.saved_model.load(str(folder))


def saved_for_whole_batches(folder, model, serve, specs, notes):
    """An export as release 0.1.0 wrote it."""
    module = tf.Module()
    module.weights = [variable.value for variable in model.weights]
    tf.saved_model.save(module, str(folder), tf.function(serve).get_concrete_function(**specs))
    files = {f.relative_to(folder).as_posix(): f.read_bytes() for f in folder.rglob("*.*")}
    return Artifact.from_files(files | {NOTES: json.dumps(notes).encode()})


def test_an_export_answers_each_row_as_it_would_alone(tmp_path):
    model = model_with(guessing_the_scale)
    module = served(keras_exporter(model, Batch((X,), X[:, 0]))("{}"), tmp_path)
    alone = np.concatenate([model(row[None]) for row in WITH_A_NINE])
    for rows in (0, 1, 7):
        found = module.signatures["serving_default"](inputs=WITH_A_NINE[:rows])["outputs"]
        assert found.numpy() == pytest.approx(alone[:rows], abs=1e-6)


def test_padding_keeps_its_value():
    def padded(row):
        return tf.pad(row, [[1, 2]], constant_values=3.0)

    found = map_rows(padded, tf.constant(X), vectorised=True)
    assert found.numpy() == pytest.approx(np.pad(X, [[0, 0], [1, 2]], constant_values=3))


def test_an_export_loops_over_rows_where_vectorising_would_change_an_answer(monkeypatch):
    monkeypatch.setitem(
        pfor._pfor_converter_registry, "Cos", lambda given: pfor.wrap(given.input(0)[0], True)
    )
    serve = row_by_row(lambda x: {"y": tf.cos(x)}, {"x": tf.TensorSpec([None, 3])})
    assert serve(x=tf.constant(X))["y"].numpy() == pytest.approx(np.cos(X))


def test_a_tabular_export_answers_each_row_as_it_would_alone(tmp_path):
    encoder = NetworkEncoder(ENCODING)
    model = model_with(centred, len(encoder.inputs))
    module = served(export_tabular(model, encoder, "{}"), tmp_path)

    def scores(rows):
        columns = {"age": tf.constant(X[rows, 0]), "plan": tf.constant(list("ababab")[rows])}
        return module.signatures["serving_default"](**columns)["score"].numpy()

    alone = np.concatenate([scores(slice(i, i + 1)) for i in range(6)])
    assert scores(slice(6)) == pytest.approx(alone, abs=1e-6)


def test_a_stored_model_that_mixes_rows_is_scored_row_by_row(tmp_path):
    model = model_with(guessing_the_scale)
    specs, serve = {"inputs": tf.TensorSpec([None, 3])}, lambda inputs: {"outputs": model(inputs)}
    exported = SavedModelPredictor(
        saved_for_whole_batches(tmp_path, model, serve, specs, {"budget": "b"})
    )
    found = exported.predict({"inputs": WITH_A_NINE}, 7)["outputs"]
    assert found[:6] == pytest.approx(model(X).numpy(), abs=1e-6)


def test_a_stored_tabular_model_of_the_users_own_is_scored_row_by_row(tmp_path):
    encoder = NetworkEncoder(ENCODING)
    model = model_with(centred, len(encoder.inputs))
    specs = {"age": tf.TensorSpec([None]), "plan": tf.TensorSpec([None], tf.string)}

    def serve(**columns):
        return {"score": model(encoder.expand(*encoded(encoder, columns)))[:, 0]}

    # A function of the user's may have any name, even the one that dpops's own models go by.
    notes = {"architecture": f"hidden {'0' * 64}"}
    exported = TablePredictor(
        saved_for_whole_batches(tmp_path, model, serve, specs, notes), ENCODING
    )
    plans = Text(np.array(["a", "b"], object), np.arange(6) % 2)
    alone = [serve(age=X[i, :1], plan=tf.constant(["ab"[i % 2]]))["score"][0] for i in range(6)]
    found = exported.predict({"age": X[:, 0], "plan": plans}, 6)["score"]
    assert found == pytest.approx(np.array(alone), abs=1e-6)


def test_an_exact_audit_scores_another_tools_model_row_by_row(tmp_path):
    """Scored together, the member with a nine would flatten every member's score."""
    model = model_with(guessing_the_scale, 1, activation="sigmoid", kernel_initializer="ones")
    specs, serve = {"inputs": tf.TensorSpec([None, 1])}, lambda inputs: {"outputs": model(inputs)}
    saved_for_whole_batches(tmp_path / "model", model, serve, specs, {})
    rows = [f"{sign * size / 200},{int(sign > 0)}" for size in range(1, 200) for sign in (1, -1)]
    (tmp_path / "in.csv").write_text("\n".join(["x,y", *rows, "9,1"]))
    (tmp_path / "out.csv").write_text("\n".join(["x,y", *rows]))
    files = tmp_path / "in.csv", tmp_path / "out.csv"
    found = dpops.run_audit(*files, model=tmp_path / "model", exact=True, label="y")
    assert found.attacks[0].auc.value == pytest.approx(0.5, abs=0.01)


def test_a_last_layer_of_zeros_does_not_hide_that_a_model_mixes_rows():
    model = model_with(centred, kernel_initializer="zeros")
    with pytest.raises(dpops.InputError, match="depends on the other rows"):
        checked_step(
            ModelSpec(model, RowLoss.from_keras("mse"), keras.optimizers.SGD()), Batch((X,), X), 1
        )
    assert not model.get_weights()[0].any()


KERNEL = np.random.default_rng(1).normal(size=(4, 5)).astype(np.float32)
MISCONVERTED = {
    "a product with a batch of one": lambda row: tf.matmul(row, KERNEL),
    "a product of two rows' own matrices": lambda row: tf.matmul(row, row[0], adjoint_a=True),
    "a squeeze with no axes": lambda row: tf.squeeze(row[:, 0]) + row[:, 1],
}


@pytest.mark.parametrize("rows", [1, 6])
@pytest.mark.parametrize("case", MISCONVERTED)
def test_vectorising_gives_what_a_loop_gives(case, rows):
    x = np.random.default_rng(2).normal(size=(rows, 1, 4, 4)).astype(np.float32)
    traced = tf.function(
        lambda given: map_rows(MISCONVERTED[case], given, vectorised=True),
        input_signature=[tf.TensorSpec([None, 1, 4, 4])],
    )
    expected = np.stack([MISCONVERTED[case](row) for row in x])
    assert traced(x).numpy() == pytest.approx(expected, abs=1e-5)


def test_an_id_past_the_end_never_reaches_the_next_row():
    def counts(ids):
        return tf.math.unsorted_segment_sum(tf.ones_like(ids), ids, 2)

    traced = tf.function(lambda ids: map_rows(counts, ids, vectorised=True))
    with pytest.raises(tf.errors.InvalidArgumentError):
        traced(tf.constant([[0, 2], [0, 1]]))


def test_rows_whose_intermediate_results_differ_in_size_are_scored():
    def serve(x):
        return {"positives": tf.reduce_sum(tf.boolean_mask(x, x > 0))[None]}

    answer = row_by_row(serve, {"x": tf.TensorSpec([None, 2])})
    assert list(answer(x=tf.constant([[1.0, 2.0], [-1.0, 5.0]]))["positives"]) == [3, 5]


class Remembering(keras.layers.Layer):
    """Subtracts the first row that it is ever trained on."""

    first = None

    def call(self, x, training=False):
        if training and self.first is None:
            self.first = x
        return x - self.first if training else x


def test_in_a_loop_no_layer_can_keep_one_persons_row_for_the_next():
    model = keras.Sequential([keras.Input((3,)), Remembering(), keras.layers.Dense(1)])
    learner, rows = (
        ModelSpec(model, RowLoss.from_keras("mse"), keras.optimizers.SGD()),
        Batch((X,), X[:, 0]),
    )
    step = Step(learner, rows, 100, vectorised=False)
    each = sum(step.gradient(rows[i : i + 1], 0, 1) for i in range(6))
    assert step.gradient(rows, 0, 1) == pytest.approx(each, abs=1e-5)
