"""Writes a synthetic table's rows as CSV or Parquet, and reads its own CSV back."""

import csv
import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TextIO

import duckdb
import numpy as np
from numpy.typing import NDArray

from dpops.data.columns import Text
from dpops.data.levels import Values, domain_of
from dpops.data.operations import encoded_text
from dpops.data.values import connect
from dpops.noise.histogram import Floats
from dpops.project.domains import FIRST_DAY
from dpops.project.schema import Schema
from dpops.spreadsheets import escape_formula

_FIRST_DAY = np.datetime64(FIRST_DAY)
# In days from the first, the dates whose year has four digits.
_DAYS = (np.array(["1000-01-01", "9999-12-31"], "datetime64[D]") - _FIRST_DAY).astype(float)
_LARGEST_WHOLE = 9e18


def as_arrays(schema: Schema, table: Values) -> dict[str, NDArray[Any]]:
    """The columns as arrays of floats, dates or text. A missing value is NaN, NaT or None."""
    arrays: dict[str, NDArray[Any]] = {}
    for name, column in table.items():
        if isinstance(column, Text):
            arrays[name] = np.array([value or None for value in column.values], object)[
                column.codes
            ]
        else:
            arrays[name] = _dates(column) if schema.holds_days(name) else column
    return arrays


def write_csv(
    schema: Schema, parts: Iterable[Values], file: TextIO, *, escaped: bool = True
) -> None:
    """Write a header and the rows. If `escaped`, a spreadsheet runs no cell as a formula."""
    writer, protect = csv.writer(file), escape_formula if escaped else str
    writer.writerow(map(protect, schema.features))
    for table in parts:
        columns = [
            np.array(list(map(protect, column.values)), object)[column.codes]
            if isinstance(column := table[name], Text)
            else _written(schema, name, column)
            for name in schema.features
        ]
        writer.writerows(zip(*columns, strict=True))


def write_parquet(schema: Schema, parts: Iterable[Values], folder: Path) -> Path:
    """Write the rows into an empty folder, with a type for each column. Returns the file."""
    text, parquet = folder / "rows.csv", folder / "rows.parquet"
    with text.open("w", newline="", encoding="utf-8") as file:
        write_csv(schema, parts, file, escaped=False)
    types = {name: _sql_type(schema, name) for name in schema.features}
    form: dict[str, Any] = {"sep": ",", "quotechar": '"', "escapechar": '"', "header": True}
    try:
        rows = connect().read_csv(str(text), columns=types, auto_detect=False, **form)
        rows.write_parquet(str(parquet))
    except duckdb.IOException as error:
        raise OSError(None, str(error)) from None
    return parquet


def read_csv(schema: Schema, content: bytes) -> Values:
    """Read the rows that `write_csv` wrote."""
    _, *rows = csv.reader(io.StringIO(content.decode(), newline=""))
    table: dict[str, Floats | Text] = {}
    for name, cells in zip(schema.features, zip(*rows, strict=True), strict=True):
        if (values := domain_of(schema, name).values) is not None:
            plain = {escape_formula(value): value for value in values}
            table[name] = encoded_text([plain.get(cell, cell) for cell in cells])
        elif schema.holds_days(name):
            table[name] = (np.array(cells, "datetime64[D]") - _FIRST_DAY) / np.timedelta64(1, "D")
        else:
            table[name] = np.array([float(cell or "nan") for cell in cells])
    return table


def _dates(days: Floats) -> NDArray[np.datetime64]:
    return np.asarray(_FIRST_DAY + np.clip(days, *_DAYS).astype("timedelta64[D]"))


def _written(schema: Schema, name: str, numbers: Floats) -> NDArray[np.object_]:
    distinct, codes = np.unique(numbers, return_inverse=True)
    decimals = domain_of(schema, name).decimals
    if schema.holds_days(name):
        cells = _dates(distinct).astype(str).tolist()
    else:
        cells = [f"{number:.{decimals}f}" for number in distinct.tolist()]
    return np.where(np.isnan(distinct), "", np.array(cells, object))[codes]


def _sql_type(schema: Schema, name: str) -> str:
    if (domain := domain_of(schema, name)).values is not None:
        return "VARCHAR"
    if schema.holds_days(name):
        return "DATE"
    return "DOUBLE" if domain.decimals or max(map(abs, domain.edges)) > _LARGEST_WHOLE else "BIGINT"
