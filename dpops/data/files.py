"""Finding the declared columns in a CSV, TSV or Parquet file.

The header alone decides how a file is read, so no row can change how the others are.
"""

import glob
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb

from dpops.data.text import LONGEST_LINE, SEPARATORS, TextFile
from dpops.errors import InputError, listing
from dpops.project.section import folded, suggestion
from dpops.project.settings import Dialect

MOST_TITLE_LINES = 20
MOST_COLUMNS = 10_000
_PARQUET = (".parquet", ".pq")
_PACKED = (".xlsx", ".xls", ".ods", ".zip")

# Only with these does DuckDB take mixed line endings and lines of spaces. They also make it pass
# over real faults in silence, so they are for a file that is known to have none.
_LENIENT = "header = false, strict_mode = false, null_padding = true, parallel = false"


@dataclass(frozen=True)
class Frame:
    """Rows that are in memory already, as an Arrow table. Errors call them `name`."""

    name: str
    table: Any


@dataclass(frozen=True)
class Source:
    """A file, and where in it each wanted column is."""

    file: Path
    header: Sequence[str]
    text: TextFile | None = None
    # The records above a text file's header, and the line on which the header starts.
    skip: int = 0
    line: int = 1
    # The name by which DuckDB knows a frame.
    view: str | None = None

    @property
    def width(self) -> int:
        """The cells that a row must have: a header may end in separators that its rows lack."""
        return max(at for at, name in enumerate(self.header, 1) if name.strip())

    @cached_property
    def positions(self) -> dict[str, list[int]]:
        """Where each folded name stands in the header."""
        found: dict[str, list[int]] = {}
        for at, name in enumerate(self.header):
            found.setdefault(folded(name), []).append(at)
        return found

    def position(self, column: str) -> int | None:
        found = self.positions.get(folded(column), [])
        if len(found) > 1:
            raise InputError(f'{self.file} has two columns named "{column}". Rename one.')
        return found[0] if found else None

    def scans(self, columns: Sequence[str]) -> Iterator[tuple[str, dict[str, Any]]]:
        """Queries for `record`, `spans`, `swallows` and the columns as text: c0, c1, ...

        An absent column is NULL. Take the next query only if DuckDB refuses one. A fault in the
        file is raised in between.
        """
        cells = ", ".join(
            f"{'NULL' if at is None else f'#{at + 1}'}::VARCHAR AS c{i}"
            for i, at in enumerate(map(self.position, columns))
        )
        select = f"SELECT row_number() OVER () AS record, {cells}"
        if self.view:
            yield f"{select}, false AS spans, false AS swallows FROM {self.view}", {}
            return
        path = glob.escape(str(self.file))
        if not self.text:
            scan = "FROM read_parquet($path, hive_partitioning = false)"
            yield f"{select}, false AS spans, false AS swallows {scan}", {"path": path}
            return
        self.text.refuse_long_lines()
        parameters = {
            "path": path,
            "width": self.width,
            "separator": self.text.separator,
            "encoding": self.text.encoding,
            "compression": "gzip" if self.text.is_gzip else "none",
            # With one column DuckDB takes blank lines for rows, so a second is padded on.
            "columns": {f"at{i}": "VARCHAR" for i in range(max(len(self.header), 2))},
        }
        # DuckDB takes the first line ending for the file's, even within quotes. If it meets another
        # before the rows, it may give none of them and no error.
        even = self.text.ends_evenly(self.line + "".join(self.header).count("\n"))
        if even and len(self.header) > 1:
            yield _text_query(cells, 0, f"header = true, skip = {self.skip}"), parameters
        self.text.refuse_faults(self.line, self.width, len(self.header))
        # Its `skip` miscounts mixed endings, so here the title and the header are read and dropped.
        head = sum(bool(found) for _, found in islice(self.text.records(), self.skip + 1))
        yield _text_query(cells, head, _LENIENT), parameters

    def place(self, record: int) -> str:
        """The file and line of a record. Blank lines and quoted line breaks set them apart."""
        if self.text:
            below = islice(self.text.records(), self.skip + 1, None)
            lines = (line for line, cells in below if cells)
            for line in islice(lines, record - 1, record):
                return f"{self.file}, line {line}"
        return f"{self.file}, row {record}"


def _text_query(cells: str, head: int, options: str) -> str:
    return f"""
        SELECT * EXCLUDE (whole), regexp_matches(whole, '[\\r\\n]') AS spans,
            CASE WHEN spans THEN len(split(whole, $separator)) >= $width ELSE false END AS swallows
        FROM (
            SELECT row_number() OVER () - {head} AS record, {cells}, concat(*COLUMNS(*)) AS whole
            FROM read_csv($path, auto_detect = false, {options},
                delim = $separator, quote = '"', escape = '"', columns = $columns,
                encoding = $encoding, compression = $compression, hive_partitioning = false,
                max_line_size = {LONGEST_LINE}))
        WHERE record > 0 AND regexp_matches(whole, '[^\\s\\p{{Z}}]')"""


def locate(
    connection: duckdb.DuckDBPyConnection,
    file: Path | Frame,
    columns: Sequence[str],
    dialect: Dialect,
) -> Source:
    """The file, read from the first line that names all of the columns."""
    if isinstance(file, Frame):
        connection.register(view := f"frame_{id(file)}", file.table)
        best = Source(Path(file.name), file.table.column_names, view=view)
    elif file.suffix.lower() in _PACKED:
        raise InputError(f"{file} is not CSV, TSV or Parquet. Save or unpack it as one of those.")
    elif file.suffix.lower() in _PARQUET:
        query = "DESCRIBE FROM read_parquet(?, hive_partitioning = false)"
        try:
            described = connection.execute(query, [glob.escape(str(file))]).fetchall()
        except duckdb.Error:
            raise unreadable(file) from None
        best = Source(file, [row[0] for row in described])
    else:
        texts = [TextFile(file, dialect.encoding, separator) for separator in SEPARATORS]
        best = min(
            (
                Source(file, cells, text, skip, line)
                for text in texts
                for skip, (line, cells) in enumerate(islice(text.records(), MOST_TITLE_LINES + 1))
            ),
            key=lambda source: (len(_absent(source, columns)), source.line),
            default=Source(file, (), texts[0]),
        )
    if len(best.header) > MOST_COLUMNS:
        raise InputError(
            f"{best.file} has more columns than the limit of {MOST_COLUMNS:,}. "
            "Export only those that the model needs."
        )
    if absent := _absent(best, columns):
        raise _lacking(best, absent, len(columns))
    return best


def is_text(file: Path) -> bool:
    return file.suffix.lower() not in (*_PARQUET, *_PACKED)


def unreadable(file: Path) -> InputError:
    """In place of DuckDB's own error, whose text may quote a row."""
    return InputError(
        f"{file} cannot be read as CSV, TSV or Parquet.\n"
        "  Check that it is whole and readable, and that its name ends as its format's should."
    )


def _absent(source: Source, columns: Sequence[str]) -> list[str]:
    present = {folded(name) for name in source.header if name}
    return [column for column in columns if folded(column) not in present]


def _lacking(source: Source, absent: list[str], wanted: int) -> InputError:
    if len(absent) == wanted and source.text:
        # What was read as the header may be a row of data, so nothing is suggested from it.
        names = ", ".join(f'"{column}"' for column in absent[:5])
        return InputError(
            f"{source.file} has no header with the project's columns, such as {names}, in its "
            f"first {MOST_TITLE_LINES + 1} lines.\n"
            "  Check that it is the right file, with commas, tabs, semicolons or bars between its\n"
            "  cells, and UTF-8 unless [data] encoding says otherwise."
        )
    if source.text:
        # A column's name may be there, in another encoding.
        source.text.refuse_faults(source.line, source.width, len(source.header))
    header = [name for name in source.header if name]
    return listing(
        f"{source.file} lacks columns that the project file names. Correct one or the other:",
        [f'"{column}"{suggestion(column, header)}' for column in absent],
    )
