"""Arrays that a caller hands over, checked without ever repeating a value."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpops.data.ids import owners_of
from dpops.errors import InputError
from dpops.noise.sampler import People
from dpops.training.losses import RowLoss
from dpops.training.step import Batch

_MADE_UP_ROWS = 16


def as_rows(x: Any, y: Any, person: Any = None) -> tuple[Batch, People]:
    """`x` is one array or, for a model with several inputs, a list or a dict of them."""
    labels = _numbers("y", y)
    layout: Any = 0
    if isinstance(x, Mapping):
        layout, x = {key: i for i, key in enumerate(sorted(x))}, [x[key] for key in sorted(x)]
    elif (
        isinstance(x, list | tuple) and len(x) != len(labels) and hasattr(x[0] if x else 0, "shape")
    ):
        layout = list(range(len(x)))
    else:
        x = [x]
    inputs = tuple(_numbers("x", part) for part in x)
    inputs = tuple(part[:, None] if part.ndim == 1 else part for part in inputs)
    owners = np.arange(len(labels)) if person is None else owners_of(np.asarray(person).ravel())
    if {len(part) for part in (*inputs, owners)} != {len(labels)}:
        raise InputError("x, y and person must each have one entry for each row.")
    for name, array in (*(("x", part) for part in inputs), ("y", labels)):
        # A row with a NaN counts as zero, so a column of them would buy nothing but noise.
        if 2 * np.isfinite(array).all(axis=tuple(range(1, array.ndim))).sum() < len(array):
            raise InputError(f"Most rows of {name} hold NaN or infinity. Fill in the gaps first.")
    return Batch(inputs, labels, layout), People.of(owners)


def _numbers(name: str, given: Any) -> NDArray[np.float32]:
    try:
        with np.errstate(over="ignore"):
            array = np.asarray(given, dtype=np.float32)
    except (TypeError, ValueError):
        array = np.zeros((), np.float32)
    if array.ndim == 0:
        raise InputError(f"{name} must be an array of numbers, with a row for each example.")
    return array


def check_labels(rows: Batch, loss: RowLoss, outputs: int) -> None:
    """TensorFlow would stop at a bad class number in mid-training, after the claim."""
    if loss.task == "binary" and ((rows.labels < 0) | (rows.labels > 1)).any():
        raise InputError("y must hold 0 and 1 for a binary loss.")
    allowed = [*range(outputs), *([] if loss.ignored is None else [loss.ignored])]
    if loss.takes_class_numbers and not np.isin(rows.labels, allowed).all():
        raise InputError(f"y must hold class numbers from 0 to {outputs - 1}.")


def made_up_like(rows: Batch) -> Batch:
    """Rows of the same shape that owe nothing to the values, and suit a logarithm or a look-up."""
    random = np.random.default_rng(0)
    inputs = [random.uniform(0.05, 1.95, (_MADE_UP_ROWS, *part.shape[1:])) for part in rows.inputs]
    labels = random.integers(0, 2, (_MADE_UP_ROWS, *rows.labels.shape[1:])).astype(np.float32)
    return replace(rows, inputs=tuple(part.astype(np.float32) for part in inputs), labels=labels)


def extremes(rows: Batch) -> Batch:
    """A row of the lowest values and one of the highest, for input checks."""

    def ends(part: NDArray[np.float32]) -> NDArray[np.float32]:
        finite = np.isfinite(part)
        return np.stack([pick(part, 0, where=finite, initial=0) for pick in (np.min, np.max)])

    return replace(rows, inputs=tuple(map(ends, rows.inputs)), labels=ends(rows.labels))
