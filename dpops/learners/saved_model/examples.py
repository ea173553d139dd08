"""Reads a model's columns from serialised `tf.Example` records, inside the exported graph.

`tf.io.parse_example` needs each feature's type beforehand. CsvExampleGen guesses the type anew
for each delivery, so the messages are decoded field by field, and each cell is read as whatever
type it has.
"""

from collections.abc import Sequence

import numpy as np

from dpops.data import values as cells
from dpops.data.operations import LONGEST_NUMBER
from dpops.learners.saved_model.backend import tf

_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|(?i:[+-]?inf)"


def parse_examples(
    examples: tf.Tensor, numbers: Sequence[str], texts: Sequence[str]
) -> dict[str, tf.Tensor]:
    """Parse `numbers` as float32 and `texts` as strings. An absent or empty feature is missing."""
    names = [*numbers, *texts]
    # TensorFlow cannot decode an empty batch, so a blank example goes first and is dropped after.
    features = _features(tf.concat([[""], examples], 0), names)
    _, raw = _first(_first(features, "Feature", "bytes_list")[1], "BytesList", "value")
    is_float, floats = _first(
        _first(features, "Feature", "float_list")[1], "FloatList", "value", tf.float32
    )
    is_integer, integers = _first(
        _first(features, "Feature", "int64_list")[1], "Int64List", "value", tf.int64
    )
    as_number = tf.where(is_integer, tf.cast(integers, tf.float32), _number(raw))
    as_number = tf.where(is_float, floats, as_number)
    as_text = tf.where(is_integer, tf.strings.as_string(integers), raw)
    as_text = tf.where(is_float & ~tf.math.is_nan(floats), _text(floats), as_text)
    columns = [
        *tf.unstack(as_number[1:], len(names), axis=1)[: len(numbers)],
        *tf.unstack(as_text[1:], len(names), axis=1)[len(numbers) :],
    ]
    return dict(zip(names, columns, strict=True))


def _features(examples: tf.Tensor, names: Sequence[str]) -> tf.Tensor:
    """For each example and name, the serialised `Feature`, which is empty if there is none."""
    _, features = _first(examples, "Example", "features")
    _, (entries,) = tf.io.decode_proto(features, "tensorflow.Features", ["feature"], [tf.string])
    keys, values = (_first(entries, "Features.FeatureEntry", f)[1] for f in ("key", "value"))
    matches = tf.equal(
        _normalised_names(keys)[:, None, :], _normalised_names(tf.constant(names))[:, None]
    )
    found = tf.gather(values, tf.argmax(tf.cast(matches, tf.int32), axis=2), batch_dims=1)
    return tf.where(tf.reduce_any(matches, axis=2), found, "")


def _first(
    messages: tf.Tensor, kind: str, field: str, dtype: tf.DType = tf.string
) -> tuple[tf.Tensor, tf.Tensor]:
    """Whether each message has the field, and its first value or else the type's default."""
    sizes, (values,) = tf.io.decode_proto(messages, f"tensorflow.{kind}", [field], [dtype])
    return sizes[..., 0] > 0, values[..., 0]


def _normalised_names(names: tf.Tensor) -> tf.Tensor:
    # CsvExampleGen leaves a file's byte order mark in its first column's name.
    return tf.strings.lower(_trimmed(tf.strings.regex_replace(names, "^\ufeff", "")), "utf-8")


def _trimmed(text: tf.Tensor) -> tf.Tensor:
    return tf.strings.regex_replace(text, cells.OUTER_SPACE, "")


def _number(text: tf.Tensor) -> tf.Tensor:
    """Parse text as float32. Anything else, such as a missing-value marker, becomes NaN."""
    text = tf.strings.regex_replace(_trimmed(text), "−", "-")
    valid = tf.strings.regex_full_match(text, _NUMBER)
    valid &= tf.strings.length(text) <= LONGEST_NUMBER
    return tf.where(valid, tf.strings.to_number(tf.where(valid, text, "0")), np.float32("nan"))


def _text(floats: tf.Tensor) -> tf.Tensor:
    whole = tf.strings.as_string(floats, precision=0)
    return tf.where(floats == tf.round(floats), whole, tf.strings.as_string(floats, shortest=True))
