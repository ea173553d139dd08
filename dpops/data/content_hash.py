"""Keyed hashes of a whole delivery's rows, by which the same contents are not paid for twice.

They are the only digests of the data that dpops stores. They decide only whether to pay, and never
which rows are read. Ledgers keep them, so a change to either makes unchanged data pay again.
"""

import hmac
from collections.abc import Collection, Mapping
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from dpops.data.columns import Text
from dpops.data.table import Table
from dpops.project.section import casefolded


def content_hash(
    table: Table,
    key: bytes,
    cut: Collection[str] = (),
    others: Collection[str] = (),
    instants: Mapping[str, NDArray[np.float64]] | None = None,
) -> str:
    """Hash what the project reads in every row, whatever the rows' order and the files' format.

    Args:
        cut: The folded names of the text columns in which 007 is not 7.
        others: Those of the table's `other_features` that count too.
        instants: The seconds of each date column whose spelling does not count.

    Returns:
        A short name of the key, a colon and the hash. Only hashes under one key can be compared.
    """
    found = table.array("SELECT md5_number_lower(coalesce(id, '')) AS id, label FROM cells")
    rows = _mixed(_mixed(found["id"]) ^ found["label"].view(np.uint32))
    own = ((name, table.column(name)) for name in sorted(table.features))
    for name, column in chain(own, ((name, table.other_column(name)) for name in sorted(others))):
        if instants and name in instants:
            rows ^= np.nan_to_num(instants[name], nan=0.5).view(np.uint64)
        elif isinstance(column, Text):
            text = "lower(trimmed(v))" if casefolded(name) in cut else "canonical(v)"
            query = f"SELECT md5_number_lower({text}) AS h FROM unnest(?::VARCHAR[]) t(v)"
            rows ^= table.array(query, column.values.tolist())["h"][column.codes]
        else:
            rows ^= column.view(np.uint32)
        rows = _mixed(rows)
    name, digest = (hmac.digest(key, text, "sha256").hex() for text in (b"key", b"%d" % rows.sum()))
    return f"{name[:8]}:{digest}"


def every_row_hash(table: Table, key: bytes) -> str:
    """Hash a database's rows with those that have no label, which `content_hash` may leave out.

    Labels often come late, so this is what tells a drift check that no row has been added.
    """
    names = [table.person, table.label.column if table.label else None, *sorted(table.features)]
    columns = list(filter(None, names))
    cells = ", ".join(f"c{at}" for at in range(len(columns)))
    total = table.aggregate_file(0, columns, f"sum(md5_number_lower([{cells}]::VARCHAR))")
    return hmac.digest(key, f"every row {total}".encode(), "sha256").hex()


def _mixed(words: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """One step of SplitMix64, after which every bit of a word depends on every other."""
    words = words + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words = (words ^ (words >> np.uint64(shift))) * np.uint64(factor)
    return words ^ (words >> np.uint64(31))
