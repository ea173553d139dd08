"""Validates and converts a caller's arrays. No error message quotes a value from them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpops.data.ids import person_index_from_ids
from dpops.errors import InputError
from dpops.learners.dp_sgd.layer_checks import LOOKUPS
from dpops.learners.dp_sgd.layer_rules import layers_of
from dpops.learners.dp_sgd.losses import RowLoss
from dpops.learners.dp_sgd.step import Batch
from dpops.learners.saved_model.backend import keras
from dpops.noise.sampler import People

_DUMMY_ROWS = 16
_LARGEST_EXACT = 2**24
_HASHING = (keras.layers.Hashing, keras.layers.HashedCrossing)


def as_rows(
    x: Any, y: Any, person: Any = None, *, dtypes: Sequence[str] = ()
) -> tuple[Batch, People]:
    """Convert a caller's arrays to a `Batch`, and group its rows by person.

    `x` is one array or, for a model with several inputs, a list or a dict of them. Each is read
    with its type in `dtypes`, or as float32 if it has none there.
    """
    labels = _numbers("y", y)
    layout, parts = _parts(x, len(labels))
    kinds = dict(enumerate(dtypes))
    inputs = tuple(_read(part, kinds.get(at, "float32")) for at, part in enumerate(parts))
    inputs = tuple(part[:, None] if part.ndim == 1 else part for part in inputs)
    person_index = (
        np.arange(len(labels))
        if person is None
        else person_index_from_ids(np.asarray(person).ravel())
    )
    if {len(part) for part in (*inputs, person_index)} != {len(labels)}:
        raise InputError("x, y and person must each have one entry for each row.")
    for name, array in (*(("x", part) for part in inputs), ("y", labels)):
        if array.dtype != np.float32:
            continue
        # A row with a NaN has zero gradient, so a column of NaN would train on noise alone.
        if 2 * np.isfinite(array).all(axis=tuple(range(1, array.ndim))).sum() < len(array):
            raise InputError(f"Most rows of {name} hold NaN or infinity. Fill in the gaps first.")
    return Batch(inputs, labels, layout), People.from_person_index(person_index)


def input_dtypes(model: keras.Model, x: Any, y: Any) -> list[str]:
    """Return the type to read each of x's arrays as: "float32", "int64" or "string".

    The last two are for models that look up or hash their inputs. The model's declared input types
    decide. If it declares none, the type of the caller's array does.
    """
    layout, parts = _parts(x, len(_numbers("y", y)))
    layers = layers_of(model)
    looks_up = any(isinstance(layer, LOOKUPS) for layer in layers)
    hashes = any(isinstance(layer, _HASHING) for layer in layers)
    dtypes = []
    for part, declared in zip(parts, _declared_dtypes(model, layout, len(parts)), strict=True):
        dtype = declared or (_dtype_of(part) if looks_up or hashes else "float32")
        whole = "int" in dtype
        if whole and hashes and not looks_up and (abs(_numbers("x", part)) > _LARGEST_EXACT).any():
            raise InputError(
                f"x holds whole numbers beyond {_LARGEST_EXACT:,}, which float32 would round "
                'before they are hashed. Pass them as text, to an Input with dtype="string".'
            )
        dtypes.append("int64" if whole and looks_up else dtype if dtype == "string" else "float32")
    return dtypes


def has_lookup_or_hashing(model: keras.Model) -> bool:
    """Return whether any layer replaces values with vocabulary indices or hashes."""
    return any(isinstance(layer, (*LOOKUPS, *_HASHING)) for layer in layers_of(model))


def _parts(x: Any, rows: int) -> tuple[Any, list[Any]]:
    """Return the `Batch.layout` for x, and x's arrays in the order of `Batch.inputs`."""
    if isinstance(x, Mapping):
        return {key: i for i, key in enumerate(sorted(x))}, [x[key] for key in sorted(x)]
    if isinstance(x, list | tuple) and len(x) != rows and hasattr(x[0] if x else 0, "shape"):
        return list(range(len(x))), list(x)
    return 0, [x]


def _declared_dtypes(model: keras.Model, layout: Any, count: int) -> list[str | None]:
    inputs = getattr(model, "inputs", None) or []
    if inputs and isinstance(layout, dict):
        structure = getattr(model, "input", None)
        named = structure if isinstance(structure, dict) else {one.name: one for one in inputs}
        return [getattr(named.get(key), "dtype", None) for key in layout]
    return [one.dtype for one in inputs] if len(inputs) == count else [None] * count


def _dtype_of(part: Any) -> str:
    kind = _array(part, None).dtype.kind
    return "string" if kind in "OSU" else "int64" if kind in "iu" else "float32"


def _array(given: Any, dtype: Any, expected: str = "x must be an array") -> NDArray[Any]:
    try:
        array = np.asarray(given, dtype)
    except (TypeError, ValueError):
        array = np.zeros(())
    if array.ndim == 0:
        raise InputError(f"{expected}, with a row for each example.")
    return array


def _read(given: Any, dtype: str) -> NDArray[Any]:
    if dtype == "string":
        return np.asarray(np.frompyfunc(_text, 1, 1)(_array(given, object)))
    numbers = _numbers("x", given)
    if dtype == "float32":
        return numbers
    if not (abs(numbers) < 2.0**63).all():
        raise InputError("An input of whole numbers holds NaN, or a number too large for int64.")
    # Converted from the original, since float32 rounds a code of eight digits or more.
    return _array(given, np.int64)


def _text(cell: Any) -> bytes:
    """Encode a cell as TensorFlow's bytes. None and NaN mean missing, and become empty."""
    if cell is None or (isinstance(cell, float) and np.isnan(cell)):
        return b""
    return cell if isinstance(cell, bytes) else str(cell).encode(errors="replace")


def _numbers(name: str, given: Any) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        return _array(given, np.float32, f"{name} must be an array of numbers")


def check_labels(rows: Batch, loss: RowLoss, outputs: int) -> None:
    """Refuse invalid labels now, before TensorFlow fails on one with the charge claimed."""
    if loss.task == "binary" and ((rows.labels < 0) | (rows.labels > 1)).any():
        raise InputError("y must hold 0 and 1 for a binary loss.")
    allowed = [*range(outputs), *([] if loss.ignored is None else [loss.ignored])]
    if loss.takes_class_numbers and not np.isin(rows.labels, allowed).all():
        raise InputError(f"y must hold class numbers from 0 to {outputs - 1}.")


def dummy_like(rows: Batch) -> Batch:
    """Return dummy rows with the shapes and types of `rows`, independent of their values.

    The numbers are small and never negative, so that they are valid input to a logarithm (as
    floats) or a lookup.
    """
    random = np.random.default_rng(0)

    def like(part: NDArray[Any]) -> NDArray[Any]:
        numbers = random.uniform(0.05, 1.95, (_DUMMY_ROWS, *part.shape[1:]))
        if part.dtype == object:
            # Texts differ in length, as real ones do.
            return np.array([b"one", b"two words"], object).take(numbers.astype(int))
        return numbers.astype(part.dtype)

    inputs = tuple(map(like, rows.inputs))
    labels = random.integers(0, 2, (_DUMMY_ROWS, *rows.labels.shape[1:])).astype(np.float32)
    return replace(rows, inputs=inputs, labels=labels)


def extremes(rows: Batch) -> Batch:
    """Return two rows: each input's lowest values and its highest. Text is left empty."""

    def ends(part: NDArray[Any]) -> NDArray[Any]:
        if part.dtype == object:
            return np.full((2, *part.shape[1:]), b"", object)
        finite = np.isfinite(part)
        return np.stack([pick(part, 0, where=finite, initial=0) for pick in (np.min, np.max)])

    return replace(rows, inputs=tuple(map(ends, rows.inputs)), labels=ends(rows.labels))
