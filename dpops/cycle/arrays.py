"""Arrays that a caller hands over, checked without ever repeating a value."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpops.data.population import owners_of
from dpops.errors import InputError
from dpops.noise.sampler import People
from dpops.training.losses import RowLoss
from dpops.training.step import Batch

_MADE_UP_ROWS = 16


def as_rows(x: Any, y: Any, person: Any = None) -> tuple[Batch, People]:
    inputs, labels = _numbers("x", x), _numbers("y", y)
    inputs = inputs[:, None] if inputs.ndim == 1 else inputs
    owners = np.arange(len(labels)) if person is None else owners_of(np.asarray(person).ravel())
    if not len(inputs) == len(labels) == len(owners):
        raise InputError("x, y and person must each have one entry for each row.")
    for name, array in (("x", inputs), ("y", labels)):
        # A row with a NaN counts as zero, so a column of them would buy nothing but noise.
        if 2 * np.isfinite(array).all(axis=tuple(range(1, array.ndim))).sum() < len(array):
            raise InputError(f"Most rows of {name} hold NaN or infinity. Fill in the gaps first.")
    return Batch((inputs,), labels), People.of(owners)


def _numbers(name: str, given: Any) -> NDArray[np.float32]:
    try:
        with np.errstate(over="ignore"):
            array = np.asarray(given, dtype=np.float32)
    except (TypeError, ValueError):
        array = np.zeros((), np.float32)
    if array.ndim == 0:
        raise InputError(f"{name} must be one array of numbers, with a row for each example.")
    return array


def check_labels(rows: Batch, loss: RowLoss, outputs: int) -> None:
    """TensorFlow would stop at a bad class number in mid-training, after the claim."""
    if loss.takes_class_numbers and not np.isin(rows.labels, np.arange(outputs)).all():
        raise InputError(f"y must hold class numbers from 0 to {outputs - 1}.")


def made_up_like(rows: Batch) -> Batch:
    """Rows of the same shape that owe nothing to the values."""
    random = np.random.default_rng(0)
    inputs = random.normal(size=(_MADE_UP_ROWS, *rows.inputs[0].shape[1:])).astype(np.float32)
    labels = random.integers(0, 2, (_MADE_UP_ROWS, *rows.labels.shape[1:])).astype(np.float32)
    return Batch((inputs,), labels)
