"""People's ids outside a project's files, read by the same rules as inside them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpops.data import cells
from dpops.data.table import Table, Text
from dpops.errors import InputError
from dpops.project.settings import Dialect


class Id(NamedTuple):
    cased: str
    lower: str


def canonical_ids(ids: Sequence[str], what: str) -> list[Id]:
    """DuckDB folds the case too, since Python folds a few letters otherwise."""
    query = """SELECT person_id(c) AS id, lower(id), no_id(lower(id)) OR rounded_id(lower(id))
        FROM unnest(?::VARCHAR[]) t(c)"""
    found = cells.connect().execute(query, [list(ids)]).fetchall()
    if any(lost for *_, lost in found):
        raise InputError(
            f"{what} holds an id that is missing, or was rounded to a form like 1e+16."
        )
    return [Id(cased, lower) for cased, lower, _ in found]


def ids_in(file: Path, dialect: Dialect, column: str) -> list[str]:
    """The column's distinct cells, less the empty ones."""
    found = Table([file], dialect, {column: "category"}).column(column)
    assert isinstance(found, Text)
    return [cell for cell in found.values if cell.strip()]


def owners_of(ids: Sequence[object] | NDArray[Any]) -> NDArray[np.int64]:
    """A number for each id, equal where the ids name one person."""
    distinct, codes = np.unique([str(one) for one in ids], return_inverse=True)
    found = canonical_ids(distinct.tolist(), "person")
    if len({one.lower for one in found}) < len(set(found)):
        raise InputError(
            "person holds ids that differ only in letter case. If they are one person, put the ids "
            "in lower case; if they are two, number the people."
        )
    owners: NDArray[np.int64] = np.unique([one.cased for one in found], return_inverse=True)[1]
    return owners[codes]
