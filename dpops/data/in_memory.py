"""Converts a caller's columns, such as a DataFrame's, to the raw columns that a model reads."""

import unicodedata
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpops.data.columns import Column
from dpops.data.features import Features
from dpops.data.operations import canonical, encoded_text
from dpops.errors import InputError
from dpops.project.schema import Columns, is_number
from dpops.project.section import casefolded

# How NumPy, pandas and Python write their missing values.
_NOTHING = ("None", "nan", "NaN", "NaT", "<NA>")
_LARGEST = 3e38


def raw_columns(given: Any, reading: Columns) -> dict[str, Column]:
    """Take the columns that `reading` needs, whatever their letter case, and ignore the others."""
    if not hasattr(given, "columns") and not hasattr(given, "keys"):
        raise InputError("Give a DataFrame, or a mapping from each column's name to its values.")
    keys = list(given.keys() if hasattr(given, "keys") else given.columns)
    formats, columns = {casefolded(name): of for name, of in reading.dates.items()}, {}
    for name, feature in reading.inputs().items():
        found = [key for key in keys if casefolded(str(key)) == casefolded(name)]
        if len(found) != 1:
            raise InputError(f'The model needs one column named "{name}", and got {len(found)}.')
        values = given[found[0]]
        # A list may mix text with NaN, which NumPy would otherwise turn into text.
        cells = np.asarray(values, object if isinstance(values, list | tuple) else None)
        if cells.ndim != 1:
            raise InputError(f'The column "{name}" must be a list of values, one for each row.')
        columns[name] = _numbers(name, cells, reading) if is_number(feature) else _texts(cells)
        if written := formats.get(casefolded(name)):
            faulty = Features(reading, {name: columns[name]}).unreadable_dates(name)
            if faulty.any():
                raise InputError(
                    f'The column "{name}" has a value that is not a date, at index '
                    f'{faulty.argmax()}. Give dates, or text as "{written}" or like 2025-01-31.'
                )
    if len({len(column) for column in columns.values()}) > 1:
        raise InputError("The columns differ in their lengths.")
    return columns


def _text(cell: object) -> str:
    if isinstance(cell, bytes):
        cell = cell.decode(errors="replace")
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", cell)
    return "" if str(cell) in _NOTHING else str(cell)


def _texts(cells: NDArray[Any]) -> Column:
    return encoded_text([_text(cell) for cell in cells])


def _numbers(name: str, cells: NDArray[Any], reading: Columns) -> Column:
    if cells.dtype.kind not in "biuf":
        known = dict.fromkeys(map(canonical, ("", *reading.missing)), "nan")
        known |= {"true": "1", "false": "0"}
        try:
            cells = np.array([float(known.get(canonical(t), t)) for t in map(_text, cells)])
        except ValueError:
            raise InputError(f'The column "{name}" has a value that is not a number.') from None
    return np.clip(cells.astype(np.float64), -_LARGEST, _LARGEST).astype(np.float32)
