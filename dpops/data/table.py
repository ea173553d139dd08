"""The declared columns of some files, converted and held in memory."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from dpops.data import cells, files
from dpops.errors import InputError
from dpops.project.columns import Feature, Label, is_number
from dpops.project.settings import Dialect

_SWALLOWED, _ROUNDED, _PERSON, _LABEL, _FEATURES = -2, -1, 0, 1, 2


@dataclass(frozen=True)
class Text:
    """A column of text, as its distinct values and each row's place among them."""

    values: NDArray[np.object_]
    codes: NDArray[np.integer[Any]]

    def __getitem__(self, rows: Any) -> "Text":
        return Text(self.values, self.codes[rows])


Column = NDArray[np.float32] | Text
# A query for a file's rows, and its parameters.
_Scan = tuple[str, dict[str, Any]]


class Table:
    """The SQL table `cells`: `id`, `label` and one column for each feature.

    With a label, only rows that have one are kept. Users' names and values reach SQL as
    parameters or as positions, never as part of a statement.
    """

    def __init__(
        self,
        paths: Sequence[Path | files.Frame],
        dialect: Dialect,
        features: Mapping[str, Feature],
        label: Label | None = None,
        person: str | None = None,
    ) -> None:
        self.features, self.label, self.person = features, label, person
        self._dialect = dialect
        self._names = [person or "\0", label.column if label else "\0", *features]
        self._db = cells.connect()
        for name, values in (
            ("missing", ("", *dialect.missing)),
            ("listed", (label.positive or label.classes or ()) if label else ()),
        ):
            self._db.execute(f"SET VARIABLE {name} = canonical_list(?)", [list(values)])
        required = [name for name in (label and person, label and label.column, *features) if name]
        self.sources = [files.locate(self._db, path, required, dialect) for path in paths]
        for source, scan in zip(self.sources, self._create(), strict=True):
            self._add(source, scan)
        # Splitting one person and merging two would each double what someone can change.
        if label and not dialect.id_case and self._distinct("id") > self._distinct("lower(id)"):
            raise InputError(
                f'The column "{person}" holds ids that differ only in letter case.\n  Set [data] '
                'id_case = "ignore" if they are one person, or "keep" if they are two.'
            )

    def column_of(self, feature: str) -> str:
        return f"c{self._names.index(feature, _FEATURES)}"

    def ask(self, query: str, *parameters: object) -> Any:
        """The one value that the query gives."""
        return self._db.execute(query, parameters).fetchall()[0][0]

    def array(self, query: str, *parameters: object) -> dict[str, Any]:
        return self._db.execute(query, parameters).fetchnumpy()

    def register(self, name: str, arrays: dict[str, NDArray[Any]]) -> None:
        """Let queries read these arrays as a table."""
        self._db.register(name, arrays)

    def people(self) -> Iterator[str]:
        """Each id once, in lower case."""
        self._db.execute(
            "CREATE OR REPLACE TABLE people AS SELECT DISTINCT lower(id) who FROM cells"
        )
        found = self._db.execute("SELECT who FROM people ORDER BY rowid")
        while some := found.fetchmany(100_000):
            yield from (who for (who,) in some)

    def keep_people(self, kept: NDArray[np.bool_]) -> None:
        """Take out the rows of all but these of `people`."""
        self.register("unwanted", {"place": np.flatnonzero(~kept)})
        self._db.execute(
            """DELETE FROM cells WHERE lower(id) IN
                (SELECT who FROM people WHERE rowid IN (SELECT place FROM unwanted))"""
        )
        self._db.execute("DROP TABLE people")

    def column(self, feature: str) -> Column:
        name = self.column_of(feature)
        if is_number(self.features[feature]):
            numbers: NDArray[np.float32] = self.array(f"SELECT {name} FROM cells")[name]
            return numbers
        values = self.array(f"SELECT unnest(enum_range(NULL::{name}_values))::VARCHAR AS v")["v"]
        return Text(values, self.array(f"SELECT enum_code({name}) AS code FROM cells")["code"])

    def _distinct(self, expression: str) -> int:
        return int(self.ask(f"SELECT count(DISTINCT {expression}) FROM cells"))

    def _create(self) -> list[_Scan]:
        """Make the empty table, and give the scan that reads each source.

        A first pass lists each text column's values, so that a cell takes a byte or two and not
        its whole text. The list holds every value, so it changes no cell's meaning.
        """
        places = list(enumerate(self.features.values(), _FEATURES))
        texts = [i for i, feature in places if not is_number(feature)]
        self._db.execute("CREATE TABLE seen (place INTEGER, cell VARCHAR)")
        listed = ", ".join([*(f"c{i}" for i in texts), "spans::VARCHAR"])
        listing = f"""INSERT INTO seen SELECT DISTINCT
            unnest({[*texts, _SWALLOWED]}), composed(unnest([{listed}])) FROM scanned"""
        scans = [self._read(source, listing, source.scans(self._names)) for source in self.sources]
        if self.ask("SELECT EXISTS (FROM seen WHERE place = ? AND cell = 'true')", _SWALLOWED):
            self._refuse_overflow()
        for i in texts:
            values = f"SELECT DISTINCT cell FROM seen WHERE place = {i}"
            self._db.execute(f"CREATE TYPE c{i}_values AS ENUM ({values})")
        self._db.execute("DROP TABLE seen")
        columns = "".join(f", c{i} {f'c{i}_values' if i in texts else 'FLOAT'}" for i, _ in places)
        self._db.execute(
            f"CREATE TABLE cells (record BIGINT, fault SMALLINT, id VARCHAR, label FLOAT{columns})"
        )
        return scans

    def _refuse_overflow(self) -> None:
        """DuckDB forgives empty surplus cells, and a swallowed row may leave no others."""
        for source in () if self._dialect.multiline else self.sources:
            if line := source.text and source.text.overflowing(source.line, len(source.header)):
                raise InputError(f"{source.file}, line {line}, {_STRAY_QUOTE}")

    def _read(self, source: files.Source, statement: str, scans: Iterable[_Scan]) -> _Scan:
        """Run the statement on the first scan that DuckDB takes, which it knows as `scanned`."""
        for scan, parameters in scans:
            try:
                self._db.execute(f"WITH scanned AS ({scan}) {statement}", parameters)
            except duckdb.OutOfMemoryException:
                raise InputError(f"There is not enough memory to read {source.file}.") from None
            except duckdb.Error:
                continue
            return scan, parameters
        raise files.unreadable(source.file)

    def _add(self, source: files.Source, scan: _Scan) -> None:
        self._read(source, f"INSERT INTO cells {self._converted(source)}", [scan])
        faults = "SELECT record, fault FROM cells WHERE fault IS NOT NULL ORDER BY record LIMIT 1"
        for record, fault in self._db.execute(faults).fetchall():
            if fault == _SWALLOWED:
                raise InputError(f"{source.place(record)}, {_STRAY_QUOTE}")
            column = self._names[max(fault, _PERSON)]
            cause = _ID_FAULTS.get(fault, _NO_NUMBER[self._dialect.decimal])
            raise InputError(f'{source.place(record)}, column "{column}": {cause}')

    def _converted(self, source: files.Source) -> str:
        comma = self._dialect.decimal == "," and source.text is not None
        to_number = "comma_number" if comma else "point_number"

        def missing(i: int) -> str:
            return f"list_contains(getvariable('missing'), canonical(c{i}))"

        def unparsed(i: int) -> str:
            return f"CASE WHEN {to_number}(c{i}) IS NULL THEN NOT {missing(i)} END"

        def number(i: int) -> str:
            value = f"coalesce({to_number}(c{i}), 'nan')"
            return f"within_float({value})"

        faults, values = {}, []
        for i, feature in enumerate(self.features.values(), _FEATURES):
            values.append(number(i) if is_number(feature) else f"composed(c{i})")
            if is_number(feature):
                faults[i] = unparsed(i)
        person, label, kept = "c0", "NULL", "true"
        if self.label:
            listed = "getvariable('listed'), canonical(c1)"
            kept = f"NOT {missing(_LABEL)}"
            if self.label.positive:
                label = f"list_contains({listed})::FLOAT"
            elif self.label.classes:
                label, kept = f"list_position({listed}) - 1", f"{kept} AND list_contains({listed})"
            else:
                label, faults[_LABEL] = number(_LABEL), unparsed(_LABEL)
                kept += f" AND NOT isnan(coalesce({to_number}(c1), 0))"
            if self.person:
                ignore_case = self._dialect.id_case == "ignore"
                person = "lower(person_id(c0))" if ignore_case else "person_id(c0)"
                nobody = f"({missing(_PERSON)} OR no_id(canonical(c0)))"
                # Rounding hits every long id, so skipping those rows would lose people unnoticed.
                faults[_ROUNDED] = "rounded_id(canonical(c0))"
                if self._dialect.skip_rows_without_id:
                    kept += f" AND NOT {nobody}"
                else:
                    faults[_PERSON] = nobody
        if not self._dialect.multiline:
            faults[_SWALLOWED], kept = "swallows", f"swallows OR ({kept})"
        fault = "".join(f" WHEN {test} THEN {i}" for i, test in sorted(faults.items()))
        return f"""
            SELECT record, CASE WHEN false THEN NULL{fault} END,
                {person}, {label}, {", ".join(values)}
            FROM scanned WHERE {kept}"""


_STRAY_QUOTE = (
    "has a quoted cell that spans lines and looks like more than one row.\n"
    "  A stray quote may have swallowed other rows. If the cell is meant so, set [data] "
    "multiline = true."
)
_ID_FAULTS = {
    _PERSON: "the person's id is missing, so nobody can say whose budget the row spends.\n"
    "  To leave such rows out, set [data] skip_rows_without_id = true.",
    _ROUNDED: "the person's id was rounded to a form like 1.2E+15, as spreadsheets do.\n"
    "  Export the ids again, as text.",
}
_NO_NUMBER = {
    mark: f"the cell is not a plain number with a decimal {name}.\n"
    f"  If its text stands for no value, add it to [data] missing. For decimal {other}s,\n"
    f'  set [data] decimal = "{other_mark}". Units and thousands separators must go.'
    for mark, name, other, other_mark in (
        (".", "point", "comma", ","),
        (",", "comma", "point", "."),
    )
}
