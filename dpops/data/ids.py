"""Normalises ids that come from outside a project's data, by the same rules as those in it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpops.data import column_types, values
from dpops.data.table import Table
from dpops.errors import InputError
from dpops.project.file_tables import Dialect


class Id(NamedTuple):
    """The normalised forms of one id: with its letter case kept, and in lower case."""

    cased: str
    lower: str
    # What `lower` would be if a Parquet file stored the id's text as bytes.
    from_bytes: str


def canonical_ids(ids: Sequence[str], what: str) -> list[Id]:
    """Normalise ids, and raise if one is missing or rounded. `what` names them in the error.

    Lower-casing is done in DuckDB too, because Python treats a few letters differently.
    """
    query = """SELECT person_id(c) AS id, lower(id), lower(person_id(encode(c)::VARCHAR)),
            no_id(lower(id)) OR rounded_id(lower(id))
        FROM unnest(?::VARCHAR[]) t(c)"""
    found = values.connect().execute(query, [list(ids)]).fetchall()
    if any(lost for *_, lost in found):
        raise InputError(
            f"{what} holds an id that is missing, or was rounded to a form like 1e+16."
        )
    return [Id(*forms) for *forms, _ in found]


def ids_in(file: Path, dialect: Dialect, column: str) -> list[str]:
    """Return the distinct, non-empty cells of a file's id column, as written."""
    table = Table([file], dialect, {}, person=column, raw_ids=True)
    rounded = column_types.rounded("id", table.layouts[0].type_of(column))
    if table.ask(f"SELECT bool_or({rounded}) FROM cells"):
        raise InputError(
            f'{file}, column "{column}": an id is too large for a floating-point column, which '
            "rounds it.\n  Export the ids again, as text or as whole numbers."
        )
    return [cell for (cell,) in table.rows("SELECT DISTINCT id FROM cells") if (cell or "").strip()]


def person_index_from_ids(ids: Sequence[object] | NDArray[Any]) -> NDArray[np.int64]:
    """Number the ids so that two get the same number exactly if they name the same person."""
    distinct, codes = np.unique([str(one) for one in ids], return_inverse=True)
    found = canonical_ids(distinct.tolist(), "person")
    if len({one.lower for one in found}) < len({one.cased for one in found}):
        raise InputError(
            "person holds ids that differ only in letter case. If they are one person, put the ids "
            "in lower case; if they are two, number the people."
        )
    _, person_index = np.unique([one.cased for one in found], return_inverse=True)
    return person_index[codes]
