"""Loads the declared columns of some files into an in-memory DuckDB table."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from dpops.data import column_types, files
from dpops.data import values as cells
from dpops.data.columns import Column, Text
from dpops.errors import InputError
from dpops.project.file_tables import Dialect
from dpops.project.schema import Feature, Label, is_number
from dpops.project.section import casefolded
from dpops.sources.base import Fetched

# Fault codes. Those from 0 up are also column numbers, and the features start at _FEATURES.
_SWALLOWED, _TOO_LARGE, _ROUNDED, _PERSON, _LABEL, _FEATURES = -3, -2, -1, 0, 1, 2


class Table:
    """Parsed rows in the SQL table `cells`: `file`, `id`, `label` and a column for each feature.

    If there is a label, only rows that have one are kept. `file` is an index into `layouts`. Users'
    names and values reach SQL as parameters or as positions, never as part of a statement.

    A second table, `seen`, holds value counts for the checks of a delivery: the number of `rows` in
    each `file` that have the value `cell` in the text column numbered `place`.
    """

    def __init__(
        self,
        paths: Sequence[Fetched],
        dialect: Dialect,
        features: Mapping[str, Feature],
        label: Label | None = None,
        person: str | None = None,
        *,
        raw_ids: bool = False,
        unlabelled: bool = False,
        other_features: Mapping[str, Feature] | None = None,
    ) -> None:
        """Read the files.

        With `raw_ids`, ids stay as written and may be missing. That is safe only for rows that no
        charge reads. With `unlabelled`, rows and files that lack the label are kept, as NaN.
        `other_features` are read if every file has them, and are never checked: a cell that is not
        a number is missing.
        """
        self.features, self.label, self.person = features, label, person
        self._protected_ids = None if raw_ids else person
        self.dialect, self._unlabelled = dialect, unlabelled
        self._names = [person or "\0", label.column if label else "\0", *features]
        self._db = cells.connect()
        for name, values in (
            ("missing", ("", *dialect.missing)),
            ("listed", (label.positive or label.classes or ()) if label else ()),
        ):
            self._db.execute(f"SET VARIABLE {name} = canonical_list(?)", [list(values)])
        # Rows that are only scored need no id.
        needed = None if raw_ids and features else person
        read = [name for name in (needed, label and label.column, *features) if name]
        required = [name for name in read if not (unlabelled and name == self._names[_LABEL])]
        self.layouts = [files.locate(self._db, path, required, dialect) for path in paths]
        self._refuse_unreadable_types(read)
        self.other_features = {
            name: feature
            for name, feature in (other_features or {}).items()
            if name in features or all(layout.has_plain_column(name) for layout in self.layouts)
        }
        self._names += self.other_features
        self._places = list(
            enumerate([*features.values(), *self.other_features.values()], _FEATURES)
        )
        for file, scan in enumerate(self._create()):
            self._add(file, scan)
        # Splitting one person and merging two would each double the sensitivity.
        undecided = self._protected_ids and not dialect.id_case
        if undecided and self._distinct("id") > self._distinct("lower(id)"):
            raise InputError(
                f'The column "{person}" holds ids that differ only in letter case.\n  Set [data] '
                'id_case = "ignore" if they are one person, or "keep" if they are two.'
            )

    def compares(self, column: str) -> bool:
        """Whether this column is checked across files, that is, not in [data] files_differ."""
        return casefolded(column) not in map(casefolded, self.dialect.files_differ)

    def column_of(self, feature: str) -> str:
        """Return the name of the feature's column in `cells`."""
        return f"c{self.place_of(feature)}"

    def place_of(self, column: str) -> int:
        """Return the number that identifies the label or a feature in `seen`."""
        return self._names.index(column, _FEATURES if column in self.features else _LABEL)

    def name_at(self, place: int) -> str:
        return self._names[place]

    def ask(self, query: str, *parameters: object) -> Any:
        """Run a query and return its single value."""
        return self.rows(query, *parameters)[0][0]

    def rows(self, query: str, *parameters: object) -> list[Any]:
        return self._db.execute(query, parameters).fetchall()

    def aggregate_file(self, file: int, columns: Sequence[str], select: str) -> Any:
        """Re-read any columns of one file, as c0, c1, ..., and return the aggregate `select`."""
        layout = self.layouts[file]
        return self._read(layout, f"SELECT {select} FROM scanned", layout.scans(columns))[1][0][0]

    def array(self, query: str, *parameters: object) -> dict[str, Any]:
        """Run a query and return its columns as NumPy arrays, by name."""
        return self._db.execute(query, parameters).fetchnumpy()

    def register(self, name: str, arrays: dict[str, NDArray[Any]]) -> None:
        """Let queries read these arrays as a table."""
        self._db.register(name, arrays)

    def people(self) -> Iterator[str]:
        """Yield each distinct id, in lower case."""
        self._db.execute(
            "CREATE OR REPLACE TABLE people AS SELECT DISTINCT lower(id) who FROM cells"
        )
        found = self._db.execute("SELECT who FROM people ORDER BY rowid")
        while some := found.fetchmany(100_000):
            yield from (who for (who,) in some)

    def places_among_people(self) -> NDArray[np.int64]:
        """Return, for each row, its person's place in the last result of `people`."""
        query = "SELECT people.rowid AS place FROM cells JOIN people ON lower(id) = who"
        return np.asarray(self.array(f"{query} ORDER BY cells.rowid")["place"])

    def keep_rows(self, kept: NDArray[np.bool_]) -> None:
        """Delete the rows that are not `kept`, a mask over all rows in their order."""
        self.register("unwanted", {"place": self.array("SELECT rowid AS r FROM cells")["r"][~kept]})
        self._db.execute("DELETE FROM cells WHERE rowid IN (SELECT place FROM unwanted)")

    def columns(self) -> dict[str, Column]:
        return {name: self.column(name) for name in self.features}

    def keep_people(self, kept: NDArray[np.bool_]) -> None:
        """Delete the rows of everyone not `kept`, a mask over the last result of `people`."""
        self.register("unwanted", {"place": np.flatnonzero(~kept)})
        self._db.execute(
            """DELETE FROM cells WHERE lower(id) IN
                (SELECT who FROM people WHERE rowid IN (SELECT place FROM unwanted))"""
        )
        self._db.execute("DROP TABLE people")

    def column(self, feature: str) -> Column:
        return self._column_at(self.place_of(feature))

    def other_column(self, feature: str) -> Column:
        return self._column_at(self._names.index(feature, _FEATURES + len(self.features)))

    def _column_at(self, place: int) -> Column:
        name = f"c{place}"
        if is_number(self._places[place - _FEATURES][1]):
            numbers: NDArray[np.float32] = self.array(f"SELECT {name} FROM cells")[name]
            return numbers
        values = self.array(f"SELECT unnest(enum_range(NULL::{name}_values))::VARCHAR AS v")["v"]
        return Text(values, self.array(f"SELECT enum_code({name}) AS code FROM cells")["code"])

    def _distinct(self, expression: str) -> int:
        return int(self.ask(f"SELECT count(DISTINCT {expression}) FROM cells"))

    def _refuse_unreadable_types(self, columns: Sequence[str]) -> None:
        for layout, column in product(self.layouts, columns):
            if held := layout.unreadable_as(self._db, column, is_id=column == self.person):
                raise InputError(
                    f'{layout.file}, column "{column}": it holds {held}.\n'
                    "  Export it with one number or one piece of text in each row."
                )

    def _create(self) -> list[files.Scan]:
        """Create the empty table `cells`, and return the scan that reads each file.

        A first pass lists each text column's values as an ENUM, so that a cell takes a byte or two.
        The ENUM holds every value, so it changes no cell's meaning.
        """
        places = self._places
        texts = [i for i, feature in places if not is_number(feature)]
        counted = [*texts, _LABEL] if self.label and not self.label.range else texts
        self._db.execute("CREATE TABLE seen (file INT, place INT, cell VARCHAR, rows BIGINT)")
        listed = ", ".join([*(f"c{i}" for i in counted), "spans::VARCHAR"])
        long = f"SELECT unnest({[*counted, _SWALLOWED]}) AS place, unnest([{listed}]) AS cell"
        scans = []
        for file, layout in enumerate(self.layouts):
            listing = f"""INSERT INTO seen SELECT {file}, place, composed(cell), count(*)
                FROM ({long} FROM scanned) GROUP BY place, cell"""
            offered = layout.scans(self._names, self._protected_ids)
            scans.append(self._read(layout, listing, offered)[0])
        if self.ask("SELECT EXISTS (FROM seen WHERE place = ? AND cell = 'true')", _SWALLOWED):
            self._refuse_overflow()
        for i in texts:
            values = f"SELECT DISTINCT cell FROM seen WHERE place = {i}"
            self._db.execute(f"CREATE TYPE c{i}_values AS ENUM ({values})")
        self._db.execute("DELETE FROM seen WHERE place >= ?", [_FEATURES + len(self.features)])
        columns = "".join(f", c{i} {f'c{i}_values' if i in texts else 'FLOAT'}" for i, _ in places)
        columns += "" if self.person else ", row_hash UBIGINT"
        self._db.execute(
            "CREATE TABLE cells "
            f"(file INTEGER, record BIGINT, fault SMALLINT, id VARCHAR, label FLOAT{columns})"
        )
        return scans

    def _refuse_overflow(self) -> None:
        """Raise if a multi-line record has surplus cells, which suggests a stray quote.

        DuckDB ignores surplus cells that are empty, and they may be the only sign of merged rows.
        """
        for layout in () if self.dialect.multiline else self.layouts:
            if line := layout.text and layout.text.find_overflow(layout.line, len(layout.header)):
                raise InputError(f"{layout.file}, line {line}, {_STRAY_QUOTE}")

    def _read(
        self, layout: files.FileLayout, statement: str, scans: Iterable[files.Scan]
    ) -> tuple[files.Scan, list[Any]]:
        """Run the statement with the first scan that DuckDB accepts as its table `scanned`."""
        for scan, parameters in scans:
            try:
                found = layout.run(self._db, f"WITH scanned AS ({scan}) {statement}", parameters)
            except duckdb.OutOfMemoryException:
                raise InputError(f"There is not enough memory to read {layout.file}.") from None
            except duckdb.Error:
                continue
            return (scan, parameters), found
        raise files.unreadable(layout)

    def _add(self, file: int, scan: files.Scan) -> None:
        """Insert one file's rows into `cells`, and raise at the first row that has a fault."""
        layout = self.layouts[file]
        self._read(layout, f"INSERT INTO cells {self._converted(file)}", [scan])
        faults = "SELECT record, fault FROM cells WHERE fault IS NOT NULL ORDER BY record LIMIT 1"
        for record, fault in self.rows(faults):
            if fault == _SWALLOWED:
                raise InputError(f"{layout.place(record)}, {_STRAY_QUOTE}")
            column = self._names[max(fault, _PERSON)]
            cause = _ID_FAULTS.get(fault, _NO_NUMBER[self.dialect.decimal])
            raise InputError(f'{layout.place(record)}, column "{column}": {cause}')

    def _converted(self, file: int) -> str:
        """Return the SELECT that converts one file's text to rows of `cells`, with fault codes."""
        layout = self.layouts[file]
        comma = self.dialect.decimal == "," and layout.text is not None

        def parsed(i: int) -> str:
            if layout.type_of(self._names[i]) == "BOOLEAN":
                return f"c{i}::BOOLEAN::DOUBLE"
            return f"{'comma_number' if comma else 'point_number'}(c{i})"

        def missing(i: int) -> str:
            return f"list_contains(getvariable('missing'), canonical(c{i}))"

        def unparsed(i: int) -> str:
            return f"CASE WHEN {parsed(i)} IS NULL THEN NOT {missing(i)} END"

        def number(i: int) -> str:
            return f"within_float(coalesce({parsed(i)}, 'nan'))"

        faults, values = {}, []
        for i, feature in self._places:
            values.append(number(i) if is_number(feature) else f"composed(c{i})")
            if is_number(feature) and i < _FEATURES + len(self.features):
                faults[i] = unparsed(i)
        values += [] if self.person else ["row_hash"]
        person, label, kept = "c0", "'nan'", "true"
        if self.label:
            listed = "getvariable('listed'), canonical(c1)"
            # A listed value is a label even if [data] missing names it too.
            kept = f"list_contains({listed})"
            if self.label.positive:
                label = f"{kept}::FLOAT"
                kept = f"({kept} OR NOT ({missing(_LABEL)} OR lower(trim(c1)) IN ('nan', '-nan')))"
            elif self.label.classes:
                label = f"list_position({listed}) - 1"
            else:
                label, faults[_LABEL] = number(_LABEL), unparsed(_LABEL)
                kept = f"NOT {missing(_LABEL)} AND NOT isnan(coalesce({parsed(_LABEL)}, 0))"
            if self._unlabelled:
                label, kept = f"CASE WHEN {kept} THEN {label} ELSE 'nan'::FLOAT END", "true"
        if self._protected_ids:
            ignore_case = self.dialect.id_case == "ignore"
            person = "lower(person_id(c0))" if ignore_case else "person_id(c0)"
            nobody = f"({missing(_PERSON)} OR no_id(canonical(c0)))"
            # Rounding hits every long id, so skipping those rows would lose people unnoticed.
            faults[_ROUNDED] = "rounded_id(canonical(c0))"
            faults[_TOO_LARGE] = column_types.rounded("c0", layout.type_of(self._protected_ids))
            if self.dialect.skip_rows_without_id:
                kept += f" AND NOT {nobody}"
            else:
                faults[_PERSON] = nobody
        if not self.dialect.multiline:
            faults[_SWALLOWED], kept = "swallows", f"swallows OR ({kept})"
        fault = "".join(f" WHEN {test} THEN {i}" for i, test in sorted(faults.items()))
        return f"""
            SELECT {file}, record, CASE WHEN false THEN NULL{fault} END,
                {", ".join([person, label, *values])}
            FROM scanned WHERE {kept}"""


_STRAY_QUOTE = (
    "has a quoted cell that spans lines and looks like more than one row.\n"
    "  A stray quote may have swallowed other rows. If the cell is meant so, set [data] "
    "multiline = true,\n  but only if the program that writes the files quotes every cell that "
    "holds a quote."
)
_ID_FAULTS = {
    _PERSON: "the person's id is missing, so nobody can say whose budget the row spends.\n"
    "  To leave such rows out, set [data] skip_rows_without_id = true.",
    _ROUNDED: "the person's id was rounded to a form like 1.2E+15, as spreadsheets do.\n"
    "  Export the ids again, as text.",
    _TOO_LARGE: "the person's id is too large for a floating-point column, which rounds it.\n"
    "  Export the ids again, as text or as whole numbers.",
}
_NO_NUMBER = {
    mark: f"the cell is not a plain number with a decimal {name}.\n"
    f"  If its text stands for no value, add it to [data] missing. For decimal {other}s,\n"
    f'  set [data] decimal = "{other_mark}". Remove units and thousands separators.'
    for mark, name, other, other_mark in (
        (".", "point", "comma", ","),
        (",", "comma", "point", "."),
    )
}
