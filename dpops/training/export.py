"""Writing a SavedModel that loads without dpops, and scoring with one."""

import keyword
import re
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpops.data.table import Column, Text
from dpops.project.card import Encoding
from dpops.project.columns import Label
from dpops.release.bundle import Bundle
from dpops.training.backend import keras, tf
from dpops.training.encoder import Encoder
from dpops.training.step import Batch

_SCORED_ROWS = 8192


def input_names(columns: Iterable[str]) -> dict[str, str]:
    """Each column's name in the signature, which TensorFlow holds to a Python identifier."""
    names: dict[str, str] = {}
    for column in sorted(columns, key=lambda column: (not column.isidentifier(), column)):
        name = re.sub(r"[^A-Za-z0-9]", "_", column)
        name = name if name[0].isalpha() else f"column_{name}"
        while keyword.iskeyword(name) or name == "self" or name in names.values():
            name += "_"
        names[column] = name
    return names


def export_tabular(model: keras.Model, encoder: Encoder, notes: str) -> Bundle:
    """A model of raw columns: numbers as float32, with NaN for missing, and the rest as text."""
    names = input_names(encoder.encoding.features)

    def serve(**given: tf.Tensor) -> dict[str, tf.Tensor]:
        inputs = encoder.from_raw({column: given[name] for column, name in names.items()})
        return _answers(model(inputs, training=False), encoder.encoding.label)

    specs = {
        name: tf.TensorSpec([None], tf.float32 if column in encoder.numbers else tf.string, name)
        for column, name in names.items()
    }
    return _export(model, serve, specs, notes)


def named_inputs(rows: Batch) -> dict[str, Column]:
    """A batch's arrays under their names in the signature of a caller's own model."""
    if isinstance(rows.layout, dict):
        names = input_names(rows.layout)
        return {names[key]: rows.inputs[at] for key, at in rows.layout.items()}
    several = isinstance(rows.layout, list)
    return {f"inputs_{at}" if several else "inputs": part for at, part in enumerate(rows.inputs)}


def export_keras(model: keras.Model, like: Batch, notes: str) -> Bundle:
    specs = {
        name: tf.TensorSpec((None, *part.shape[1:]), name=name)
        for name, part in zip(named_inputs(like), like.inputs, strict=True)
    }

    def serve(**given: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"outputs": model(like.packed(*(given[name] for name in specs)), training=False)}

    return _export(model, serve, specs, notes)


def _answers(logits: tf.Tensor, label: Label) -> dict[str, tf.Tensor]:
    if label.classes:
        probabilities = tf.nn.softmax(logits)
        return {
            "prediction": tf.gather(label.classes, tf.argmax(logits, axis=1)),
            "score": tf.reduce_max(probabilities, axis=1),
            "probabilities": probabilities,
        }
    if label.range:
        low, high = label.range
        return {"score": low + (high - low) * tf.clip_by_value((logits[:, 0] + 1) / 2, 0, 1)}
    return {"score": tf.sigmoid(logits[:, 0])}


def _export(
    model: keras.Model, serve: Callable[..., Any], specs: dict[str, tf.TensorSpec], notes: str
) -> Bundle:
    # Only the weights are tracked, so no optimizer state or metric goes out with the model.
    module = tf.Module()
    module.weights = [variable.value for variable in model.weights]
    signature = tf.function(serve, autograph=False).get_concrete_function(**specs)
    with tempfile.TemporaryDirectory() as scratch:
        tf.saved_model.save(module, scratch, signatures={"serving_default": signature})
        Path(scratch, "assets.extra").mkdir()
        Path(scratch, "assets.extra", "dpops.json").write_text(notes, encoding="utf-8")
        return Bundle.of(Path(scratch))


def answer(serve: Any, inputs: Mapping[str, Column], rows: int) -> dict[str, NDArray[Any]]:
    """A signature's outputs for these inputs, asked for in chunks."""
    specs = serve.structured_input_signature[1]

    def tensor(name: str, at: int) -> tf.Tensor:
        column, spec = inputs[name][at : at + _SCORED_ROWS], specs[name]
        given = (
            tf.gather(texts[name], column.codes.astype(int)) if isinstance(column, Text) else column
        )
        given = given[:, None] if spec.shape.rank == 2 and len(given.shape) == 1 else given
        return given if spec.dtype == tf.string else tf.cast(given, spec.dtype)

    texts = {n: tf.constant(c.values, tf.string) for n, c in inputs.items() if isinstance(c, Text)}
    parts = [
        serve(**{name: tensor(name, at) for name in inputs})
        for at in range(0, max(rows, 1), _SCORED_ROWS)
    ]
    return {name: np.concatenate([part[name].numpy() for part in parts]) for name in parts[0]}


class Exported:
    """A stored model, loaded as a server would load it."""

    def __init__(self, bundle: Bundle) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            bundle.unpack(Path(scratch))
            self._module = tf.saved_model.load(scratch)
        self.weights: list[NDArray[np.float32]] = [w.numpy() for w in self._module.weights]

    @property
    def finite(self) -> bool:
        return all(np.isfinite(weight).all() for weight in self.weights)

    def answer(self, inputs: Mapping[str, Column], rows: int) -> dict[str, NDArray[Any]]:
        return answer(self._module.signatures["serving_default"], inputs, rows)

    def answer_columns(
        self, encoding: Encoding, columns: Mapping[str, Column], rows: int
    ) -> dict[str, NDArray[Any]]:
        names = input_names(encoding.features)
        return self.answer({name: columns[column] for column, name in names.items()}, rows)
