"""Saves, loads and scores an untrained model, so that a paid one cannot fail at any of those."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from dpops.data.table import Column, Text
from dpops.errors import InputError
from dpops.release.bundle import Bundle
from dpops.training.backend import keras
from dpops.training.encoder import Encoder
from dpops.training.export import Exported, export_tabular, keras_exporter, named_inputs
from dpops.training.row_by_row import FAILURES
from dpops.training.step import Batch


def checked_exporter(
    model: keras.Model, made_up: Batch
) -> tuple[Callable[[str], Bundle], Exported]:
    """The function that exports a caller's model, and the untrained model as it was loaded."""
    with _refused_on_failure():
        export = keras_exporter(model, made_up)
        exported = Exported(export("{}"))
        exported.answer(named_inputs(made_up), len(made_up))
    return export, exported


def check_tabular_export(model: keras.Model, encoder: Encoder) -> None:
    columns: dict[str, Column] = dict.fromkeys(encoder.numbers, np.zeros(2, np.float32))
    columns |= dict.fromkeys(encoder.texts, Text(np.array([""], object), np.zeros(2, int)))
    with _refused_on_failure():
        Exported(export_tabular(model, encoder, "{}")).answer_columns(encoder.encoding, columns, 2)


@contextmanager
def _refused_on_failure() -> Iterator[None]:
    try:
        yield
    except FAILURES as error:
        raise InputError(f"The model cannot be exported as a SavedModel: {error}") from None
