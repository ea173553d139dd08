"""What an export holds, and where it never goes."""

import tempfile

import numpy as np
import pytest

import dpops
from dpops.learners.dp_sgd.encoder import NetworkEncoder
from dpops.learners.dp_sgd.export import SavedModelPredictor, export_tabular
from dpops.learners.saved_model.backend import keras, tf
from dpops.project.schema import DeclaredFeature, Label, Schema
from dpops.targets.artifact import Artifact, folder_digest

ENCODER = NetworkEncoder(
    Schema(
        features={
            "Age (years)": DeclaredFeature(range=(0, 99)),
            "code": DeclaredFeature(values=("7", "2.5", "x")),
        },
        label=Label(column="y", positive=("1",)),
        missing=("?",),
    )
)
MODEL = keras.Sequential([keras.Input((len(ENCODER.inputs),)), keras.layers.Dense(1)])


@pytest.fixture(scope="module")
def artifact():
    return export_tabular(MODEL, ENCODER, "{}")


def test_a_model_is_saved_and_loaded_without_touching_the_disk(tmp_path, monkeypatch):
    """Whatever is on disk when these calls return would outlive a kill."""
    folders = []

    def watched(function, at):
        def call(*given, **named):
            folders.append(given[at])
            result = function(*given, **named)
            # AutoGraph leaves Python source, which holds no weights.
            assert {file.suffix for file in tmp_path.iterdir()} <= {".py"}
            return result

        return call

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(tf.saved_model, "save", watched(tf.saved_model.save, 1))
    monkeypatch.setattr(tf.saved_model, "load", watched(tf.saved_model.load, 0))
    exported = SavedModelPredictor(export_tabular(MODEL, ENCODER, "{}"))
    np.testing.assert_equal(exported.weights, MODEL.get_weights())
    assert [folder[:6] for folder in folders] == ["ram://"] * 2
    assert not any(map(tf.io.gfile.exists, folders))
    assert not tf.io.gfile.glob("ram://dpops-*")


def test_the_digest_in_memory_is_that_of_the_files_on_disk(artifact, tmp_path):
    artifact.unpack(tmp_path)
    assert folder_digest(tmp_path) == artifact.digest
    for damaged in (
        Artifact("0" * 64, artifact.archive),
        Artifact(artifact.digest, artifact.archive[:99]),
    ):
        with pytest.raises(dpops.InputError, match="damaged"):
            SavedModelPredictor(damaged)


def example(cells):
    record = tf.train.Example()
    for name, cell in cells.items():
        feature = record.features.feature[name]
        if cell is not None:
            lists = {bytes: feature.bytes_list, int: feature.int64_list, float: feature.float_list}
            lists[type(cell)].value.append(cell)
    return record.SerializeToString()


def test_examples_are_read_whatever_type_each_cell_was_stored_as(artifact, tmp_path):
    rows = [
        ({"Age (years)": 40, "code": 7}, 40, "7"),
        ({"Age (years)": 40.5, "code": 7.0, "other": b"\xff"}, 40.5, "7"),
        ({"\ufeffage (YEARS)": b" 4e1 ", "code": 2.5}, 40, "2.5"),
        ({"Age (years)": b"?", "code": b"X"}, np.nan, "x"),
        ({"Age (years)": b"1" * 40, "code": np.nan}, np.nan, ""),
        ({"Age (years)": None, "code": None}, np.nan, ""),
        ({}, np.nan, ""),
    ]
    cells, ages, codes = zip(*rows, strict=True)
    artifact.unpack(tmp_path)
    module = tf.saved_model.load(str(tmp_path))
    columns = {"Age__years_": tf.constant(ages, tf.float32), "code": tf.constant(codes)}
    expected = module.signatures["serving_default"](**columns)["score"].numpy()
    for chosen in (slice(None), slice(-1, None), slice(0)):
        records = tf.constant(list(map(example, cells))[chosen], tf.string)
        found = module.signatures["serving_examples"](examples=records)["score"]
        assert found.numpy() == pytest.approx(expected[chosen], abs=1e-6)
