"""The signatures of a SavedModel that takes a table's raw columns, whichever learner made it."""

from collections.abc import Callable, Mapping
from typing import Any

from dpops.data.encoding import Encoder
from dpops.data.evaluation import Evaluator
from dpops.learners.notes import input_names
from dpops.learners.saved_model.backend import tf
from dpops.learners.saved_model.examples import parse_examples
from dpops.learners.saved_model.memory_files import files_in, memory_folder
from dpops.learners.saved_model.operations import GraphOperations, canonical, position
from dpops.project.schema import Label, is_number


def table_signatures(
    encoder: Encoder,
    margins: Callable[[tf.Tensor, tf.Tensor], tf.Tensor],
    calibration: tuple[float, float] | None,
) -> dict[str, Any]:
    """Trace a model that takes float32 numbers (NaN if missing) and text, or `tf.Example`s.

    The encoding reads each row by itself, so it takes whole batches.

    Args:
        margins: Gives the log-odds, or a regression's prediction, from the numbers and the slots.
        calibration: A slope and an intercept for the log-odds.
    """
    inputs = encoder.schema.inputs()
    names, numbers = input_names(inputs), [name for name in inputs if is_number(inputs[name])]

    def serve(**given: tf.Tensor) -> dict[str, tf.Tensor]:
        found = margins(*encoded(encoder, {column: given[name] for column, name in names.items()}))
        if calibration:
            found = calibration[0] * found + calibration[1]
        return _outputs(found, encoder.schema.predicted)

    specs = {
        name: tf.TensorSpec([None], tf.float32 if column in numbers else tf.string, name)
        for column, name in names.items()
    }
    of_columns = tf.function(serve, autograph=False).get_concrete_function(**specs)

    def serve_examples(examples: tf.Tensor) -> Any:
        columns = parse_examples(examples, numbers, [n for n in inputs if n not in numbers])
        return of_columns(**{name: columns[column] for column, name in names.items()})

    of_examples = tf.function(serve_examples, autograph=False).get_concrete_function(
        tf.TensorSpec([None], tf.string, "examples")
    )
    return {"serving_default": of_columns, "serving_examples": of_examples}


def saved_files(module: tf.Module, signatures: Mapping[str, Any]) -> dict[str, bytes]:
    with memory_folder() as folder:
        tf.saved_model.save(module, folder, signatures=dict(signatures))
        return files_in(folder)


def encoded(encoder: Encoder, columns: Mapping[str, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
    """Compute `Encoder.encode` with TensorFlow's operations."""
    rows = tf.size(next(iter(columns.values())))
    feature = Evaluator(GraphOperations(rows), encoder.schema, columns).feature
    numbers = [tf.cast(feature(name), tf.float32) for name in encoder.numbers]
    texts = [slots(encoder, name, feature(name)) for name in encoder.texts]
    return (
        tf.stack(numbers, axis=1) if numbers else tf.zeros([rows, 0]),
        tf.stack(texts, axis=1) if texts else tf.zeros([rows, 0], tf.int32),
    )


def slots(encoder: Encoder, name: str, raw: tf.Tensor) -> tf.Tensor:
    """Compute `Encoder.slots` with TensorFlow's operations."""
    distinct, codes = tf.unique(raw)
    text, declared = canonical(distinct), encoder.declared_values(name)
    markers = ("", *encoder.schema.missing)
    missing = position(text, markers) < len(markers)
    if declared:
        found = position(text, declared)
        if encoder.schema.listed_before_missing:
            missing &= tf.equal(found, len(declared))
    else:
        found = tf.cast(tf.strings.to_hash_bucket_fast(text, encoder.buckets), tf.int32)
    return tf.gather(tf.where(missing, len(encoder.slot_names(name)) - 1, found), codes)


def _outputs(margins: tf.Tensor, label: Label) -> dict[str, tf.Tensor]:
    if label.classes:
        probabilities = tf.nn.softmax(margins)
        return {
            "prediction": tf.gather(label.classes, tf.argmax(margins, axis=1)),
            "score": tf.reduce_max(probabilities, axis=1),
            "probabilities": probabilities,
        }
    if label.range:
        return {"score": tf.clip_by_value(margins[:, 0], *label.range)}
    return {"score": tf.sigmoid(margins[:, 0])}
