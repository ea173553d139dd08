"""Refusing a file that repeats another, in any order of rows and in any format.

Without ids, a copy makes everyone count twice, which doubles what one person can change. The
hashes here stay in memory.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, partial
from itertools import chain, combinations

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dpops.data.table import Table, Text
from dpops.errors import InputError

# Two files do not have so many different rows in common by chance.
_TELLING_ROWS = 20
# Where this share of a file's rows occur once, a new person seldom has a row that is in it.
_MOSTLY_UNIQUE = 0.9
# Files with fewer different rows than this can have nearly equal counts of them by chance.
_TELLING_COUNTS = 50
_MIXER = np.uint64(0x9E3779B97F4A7C15)

_Hashes = NDArray[np.uint64]


def refuse_copies(table: Table) -> None:
    """Raise if two files have the same rows or, where rows have no ids, most of one's rows."""
    if len(table.layouts) < 2:
        return
    files = table.array("SELECT file FROM cells")["file"]
    ends = np.bincount(files, minlength=len(table.layouts)).cumsum()
    hashes = np.split(_row_hashes(table), ends[:-1])
    total = cache(partial(_hash_of_columns, table))
    for first, second in _with_equal_rows(hashes):
        shared = _shared_columns(table, first, second)
        # With ids, two months can agree in all that the project reads, and differ elsewhere.
        telling = not table.person and len(np.unique(hashes[first])) >= _TELLING_ROWS
        if telling or total(first, shared) == total(second, shared):
            raise _refusal(table, first, second, "have the same rows")
    if table.person:
        return
    # Where many people agree in all that is read, a copy shows in the columns that are not read,
    # in the rows' order, or in their counts.
    whole = np.split(table.array("SELECT row_hash FROM cells")["row_hash"], ends[:-1])
    overlaps = (_overlapping(rows) for rows in (hashes, whole, map(_runs, whole)))
    for first, second in chain(*overlaps, _too_alike(whole)):
        raise _refusal(table, first, second, "have many of the same rows")


def _refusal(table: Table, first: int, second: int, fault: str) -> InputError:
    return InputError(
        f"{table.layouts[first].file} and {table.layouts[second].file} {fault}, which would count "
        "twice.\n  Remove one of them, or narrow the pattern so that it matches only one. If they "
        "hold\n  different people, put their rows in one file."
    )


def _row_hashes(table: Table) -> _Hashes:
    """A hash of what the project reads in each row."""
    hashes: _Hashes = table.array("SELECT hash(lower(id), label) AS h FROM cells")["h"]
    for name in table.features:
        column = table.column(name)
        if isinstance(column, Text):
            values = f"SELECT unnest(enum_range(NULL::{table.column_of(name)}_values)) AS v"
            of_values = table.array(f"SELECT hash(canonical(v)) AS h FROM ({values})")["h"]
            hashes ^= of_values[column.codes]
        else:
            hashes ^= table.array(f"SELECT hash({table.column_of(name)}) AS h FROM cells")["h"]
        hashes *= _MIXER
        hashes ^= hashes >> np.uint64(32)
    return hashes


def _with_equal_rows(hashes: list[_Hashes]) -> Iterator[tuple[int, int]]:
    alike = defaultdict(list)
    for file, rows in enumerate(hashes):
        if len(rows):
            alike[len(rows), int(rows.sum())].append(file)
    for group in alike.values():
        yield from combinations(group, 2)


def _shared_columns(table: Table, first: int, second: int) -> tuple[str, ...]:
    one, other = table.layouts[first], table.layouts[second]
    return tuple(
        name
        for name in sorted(one.names & other.names)
        if all(len(layout.positions.get(name, ())) < 2 for layout in (one, other))
    )


def _hash_of_columns(table: Table, file: int, columns: tuple[str, ...]) -> int:
    cells = ", ".join(f"c{i}" for i in range(len(columns)))
    total = f"sum(hash(list_transform([{cells}], lambda cell: loose(cell))))"
    return int(table.ask_file(file, columns, total))


def _overlapping(hashes: Iterable[_Hashes]) -> Iterator[tuple[int, int]]:
    """Pairs of files of which one repeats most of the other, as a cumulative export does."""
    unique = {}
    for file, rows in enumerate(hashes):
        values, counts = np.unique(rows, return_counts=True)
        if len(once := values[counts == 1]) >= max(_MOSTLY_UNIQUE * len(rows), _TELLING_ROWS):
            unique[file] = once
    if len(unique) < 2:
        return
    pooled = np.concatenate(list(unique.values()))
    order = pooled.argsort(kind="stable")
    files_of_rows = np.repeat(list(unique), [len(once) for once in unique.values()])[order]
    repeated = np.flatnonzero(np.diff(pooled[order]) == 0)
    pairs, counts = np.unique(
        [files_of_rows[repeated], files_of_rows[repeated + 1]], axis=1, return_counts=True
    )
    for (first, second), count in zip(pairs.T.tolist(), counts, strict=True):
        if count >= max(_TELLING_ROWS, min(len(unique[first]), len(unique[second])) * 0.75):
            yield first, second


def _runs(rows: _Hashes) -> _Hashes:
    """A hash of every 32 rows in a row."""
    for length in (1, 2, 4, 8, 16):
        rows = rows[:-length] * _MIXER + rows[length:]
        rows ^= rows >> np.uint64(32)
    return rows


def _too_alike(hashes: list[_Hashes]) -> Iterator[tuple[int, int]]:
    """Pairs of files whose counts of each row are far closer than two samples' would be.

    The roots of two Poisson counts with one mean differ by a variance of about a half. Fifty
    different rows come within a fifth of that less than once in a billion times.
    """
    sizes = np.array([len(rows) for rows in hashes])
    _, values = np.unique(np.concatenate(hashes), return_inverse=True)
    files_of_rows = np.repeat(np.arange(len(hashes)), sizes)
    shape = len(hashes), len(values)
    roots = sparse.csr_array((np.ones(len(values)), (files_of_rows, values)), shape).sqrt()
    different, pairs = np.diff(roots.indptr), sparse.triu(roots @ roots.T, 1)
    distances = sizes[pairs.row] + sizes[pairs.col] - 2 * pairs.data
    fewer = np.minimum(different[pairs.row], different[pairs.col])
    alike = (fewer >= _TELLING_COUNTS) & (distances < fewer / 10)
    yield from zip(pairs.row[alike].tolist(), pairs.col[alike].tolist(), strict=True)
