"""Saves, loads and scores an untrained model, so that none of these fails after a charge."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from dpops.data.dummy import blank_columns
from dpops.errors import InputError
from dpops.learners.dp_sgd.encoder import NetworkEncoder
from dpops.learners.dp_sgd.export import (
    SavedModelPredictor,
    TablePredictor,
    export_tabular,
    keras_exporter,
    named_inputs,
)
from dpops.learners.dp_sgd.row_by_row import FAILURES
from dpops.learners.dp_sgd.step import Batch
from dpops.learners.saved_model.backend import keras
from dpops.targets.artifact import Artifact


def checked_exporter(
    model: keras.Model, dummy: Batch
) -> tuple[Callable[[str], Artifact], SavedModelPredictor]:
    """Test the export of a caller's model. Return the exporter and the reloaded untrained model."""
    with _refused_on_failure():
        export = keras_exporter(model, dummy)
        exported = SavedModelPredictor(export("{}"))
        exported.predict(named_inputs(dummy), len(dummy))
    return export, exported


def check_tabular_export(model: keras.Model, encoder: NetworkEncoder) -> None:
    """Raise `InputError` if a project's network cannot be exported, loaded and scored."""
    columns = blank_columns(encoder.schema, 2)
    with _refused_on_failure():
        TablePredictor(export_tabular(model, encoder, "{}"), encoder.schema).predict(columns, 2)


@contextmanager
def _refused_on_failure() -> Iterator[None]:
    try:
        yield
    except FAILURES as error:
        raise InputError(f"The model cannot be exported as a SavedModel: {error}") from None
