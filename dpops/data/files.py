"""Finding the declared columns in a CSV, TSV or Parquet file.

DuckDB's own errors quote the offending line, so none of their text is ever passed on.
"""

import csv
import glob
import gzip
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb

from dpops.errors import InputError, listing
from dpops.project.section import folded, suggestion
from dpops.project.settings import Dialect

MOST_TITLE_LINES = 20
LONGEST_LINE = 2_000_000

# Quoting is fixed, as RFC 4180 has it, so that no row can change how the others are read.
_TEXT = f"""($path, header = false, all_varchar = true, skip = $skip, encoding = $encoding,
    quote = '"', escape = '"', comment = '', hive_partitioning = false, store_rejects = true,
    rejects_limit = 100, max_line_size = {LONGEST_LINE})"""

_REJECTS = {
    "TOO MANY COLUMNS": "has more cells than the header. Quote a cell that holds the separator",
    "MISSING COLUMNS": "has fewer cells than the header. Was the file cut short?",
    "UNQUOTED VALUE": "has a quote that is not closed, or not doubled inside a quoted cell",
    "LINE SIZE OVER MAXIMUM": f"is longer than the limit of {LONGEST_LINE:,} bytes",
    "INVALID ENCODING": "is not in the declared encoding. Save the file as UTF-8, or set "
    '[data] encoding to "latin-1" or "utf-16"',
}


@dataclass(frozen=True)
class Source:
    """A file, and where in it each wanted column is."""

    file: Path
    parameters: dict[str, Any]
    header: Sequence[str | None]

    @property
    def is_text(self) -> bool:
        return "skip" in self.parameters

    def position(self, column: str) -> int | None:
        found = [i for i, name in enumerate(self.header) if folded(name or "") == folded(column)]
        if len(found) > 1:
            raise InputError(f'{self.file} has two columns named "{column}". Rename one.')
        return found[0] if found else None

    def query(self, columns: Sequence[str]) -> str:
        """SQL for `record` and the columns as text, named c0, c1, ...; an absent one is NULL."""
        positions = map(self.position, columns)
        cells = ", ".join(
            f"{'NULL' if at is None else f'#{at + 1}'}::VARCHAR AS c{i}"
            for i, at in enumerate(positions)
        )
        if not self.is_text:
            return f"SELECT row_number() OVER () AS record, {cells} FROM read_parquet($path)"
        return f"""
            SELECT * EXCLUDE (whole) FROM (
                SELECT row_number() OVER () AS record, {cells}, concat(*COLUMNS(*)) AS whole
                FROM read_csv{_TEXT})
            WHERE record > 1 AND regexp_matches(whole, '[^\\s\\p{{Z}}]')"""

    def place(self, connection: duckdb.DuckDBPyConnection, record: int) -> str:
        """The file and line of a record. Blank lines and quoted line breaks set them apart."""
        if not self.is_text:
            return f"{self.file}, row {record}"
        sniffed = connection.execute(f"SELECT Delimiter FROM sniff_csv{_TEXT}", self.parameters)
        opener: Any = gzip.open if self.file.suffix == ".gz" else open
        with opener(
            self.file, "rt", encoding=self.parameters["encoding"], errors="replace"
        ) as text:
            reader = csv.reader(text, delimiter=sniffed.fetchall()[0][0])
            try:
                records = filter(None, islice(reader, self.parameters["skip"], None))
                next(islice(records, record - 1, None))
            except (csv.Error, StopIteration):
                return f"{self.file}, row {record - 1} below the header"
            return f"{self.file}, line {reader.line_num}"


def locate(
    connection: duckdb.DuckDBPyConnection, file: Path, columns: Sequence[str], dialect: Dialect
) -> Source:
    """The file, read from the first line that names all of the columns."""
    if file.suffix.lower() in (".xlsx", ".xls", ".ods", ".zip"):
        raise InputError(f"{file} is not CSV, TSV or Parquet. Save or unpack it as one of those.")
    path = glob.escape(str(file))
    candidates = []
    try:
        if file.suffix.lower() in (".parquet", ".pq"):
            described = connection.execute("DESCRIBE FROM read_parquet($path)", {"path": path})
            candidates.append(
                Source(file, {"path": path}, [row[0] for row in described.fetchall()])
            )
        else:
            for skip in range(MOST_TITLE_LINES + 1):
                parameters = {"path": path, "skip": skip, "encoding": dialect.encoding}
                first = connection.execute(f"FROM read_csv{_TEXT} LIMIT 1", parameters).fetchall()
                candidates.append(Source(file, parameters, first[0] if first else ()))
                if not _absent(candidates[-1], columns):
                    break
    except duckdb.Error:
        if not candidates:
            raise unreadable(file) from None
    best = min(candidates, key=lambda source: len(_absent(source, columns)))
    if absent := _absent(best, columns):
        raise _lacking(best, absent, len(columns))
    return best


def forget_rejects(connection: duckdb.DuckDBPyConnection) -> None:
    connection.execute("DROP TABLE IF EXISTS reject_errors; DROP TABLE IF EXISTS reject_scans")


def refuse_rejects(connection: duckdb.DuckDBPyConnection, source: Source) -> None:
    """Refuse the file if the scan that just ran had to pass over a line."""
    if source.is_text:
        query = "SELECT line, error_type FROM reject_errors ORDER BY line LIMIT 1"
        for line, kind in connection.execute(query).fetchall():
            cause = _REJECTS.get(
                kind, "cannot be parsed. Do its line endings differ from the rest?"
            )
            raise InputError(
                f"{source.file}, line {line}, {cause}{'' if cause[-1] == '?' else '.'}"
            )


def unreadable(file: Path) -> InputError:
    return InputError(
        f"{file} cannot be read as CSV, TSV or Parquet.\n"
        "  Check that it is whole and readable, that every quote is closed, that all its lines end "
        "alike,\n  and that it is UTF-8 or [data] encoding says otherwise."
    )


def _absent(source: Source, columns: Sequence[str]) -> list[str]:
    present = {folded(name) for name in source.header if name}
    return [column for column in columns if folded(column) not in present]


def _lacking(source: Source, absent: list[str], wanted: int) -> InputError:
    if len(absent) == wanted and source.is_text:
        # What was read as the header may be a row of data, so nothing is suggested from it.
        if any(folded(absent[0]) in folded(cell or "") for cell in source.header):
            return unreadable(source.file)
        names = ", ".join(f'"{column}"' for column in absent[:5])
        return InputError(
            f"{source.file} has no header with the project's columns, such as {names}, in its "
            f"first {MOST_TITLE_LINES + 1} lines.\n"
            "  Check that it is the right file, and UTF-8 unless [data] encoding says otherwise."
        )
    header = [name for name in source.header if name]
    return listing(
        f"{source.file} lacks columns that the project file names. Correct one or the other:",
        [f'"{column}"{suggestion(column, header)}' for column in absent],
    )
