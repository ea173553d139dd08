"""The declared columns of some files, converted and held in memory."""

from collections.abc import Iterator, Mapping, Sequence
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

_SWALLOWED, _PERSON, _LABEL, _FEATURES = -1, 0, 1, 2


@dataclass(frozen=True)
class Text:
    """A column of text, as its distinct values and each row's place among them."""

    values: NDArray[np.object_]
    codes: NDArray[np.int32]

    def __getitem__(self, rows: Any) -> "Text":
        return Text(self.values, self.codes[rows])


Column = NDArray[np.float32] | Text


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
        columns = "".join(
            f", {self.column_of(name)} {'FLOAT' if is_number(feature) else 'VARCHAR'}"
            for name, feature in features.items()
        )
        self._db.execute(
            f"CREATE TABLE cells (record BIGINT, fault SMALLINT, id VARCHAR, label FLOAT{columns})"
        )
        required = [name for name in (label and person, label and label.column, *features) if name]
        self.sources = [files.locate(self._db, path, required, dialect) for path in paths]
        for source in self.sources:
            self._add(source)
        # Splitting one person and merging two would each double what someone can change.
        two_cases = "SELECT count(DISTINCT id) > count(DISTINCT lower(id)) FROM cells"
        if label and not dialect.id_case and self.ask(two_cases):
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
        self._db.register("unwanted", {"place": np.flatnonzero(~kept)})
        self._db.execute(
            """DELETE FROM cells WHERE lower(id) IN
                (SELECT who FROM people WHERE rowid IN (SELECT place FROM unwanted))"""
        )

    def column(self, feature: str) -> Column:
        name = self.column_of(feature)
        if is_number(self.features[feature]):
            numbers: NDArray[np.float32] = self.array(f"SELECT {name} FROM cells")[name]
            return numbers
        self._db.execute(f"CREATE OR REPLACE TYPE seen AS ENUM (SELECT DISTINCT {name} FROM cells)")
        values = self.array("SELECT unnest(enum_range(NULL::seen))::VARCHAR AS v")["v"]
        codes = self.array(f"SELECT enum_code({name}::seen)::INTEGER AS code FROM cells")["code"]
        return Text(values, codes)

    def _add(self, source: files.Source) -> None:
        for scan, parameters in source.scans(self._names):
            try:
                self._db.execute(f"INSERT INTO cells {self._converted(source, scan)}", parameters)
            except duckdb.OutOfMemoryException:
                raise InputError(f"There is not enough memory to read {source.file}.") from None
            except duckdb.Error:
                continue
            break
        else:
            raise files.unreadable(source.file)
        faults = "SELECT record, fault FROM cells WHERE fault IS NOT NULL ORDER BY record LIMIT 1"
        for record, fault in self._db.execute(faults).fetchall():
            if fault == _SWALLOWED:
                raise InputError(f"{source.place(record)}, {_STRAY_QUOTE}")
            raise InputError(
                f'{source.place(record)}, column "{self._names[fault]}": '
                + (_NO_ID if fault == _PERSON else _NO_NUMBER[self._dialect.decimal])
            )

    def _converted(self, source: files.Source, scan: str) -> str:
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
            values.append(number(i) if is_number(feature) else f"coalesce(c{i}, '')")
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
                faults[_PERSON] = f"{missing(_PERSON)} OR lost_id(canonical(c0))"
        if not self._dialect.multiline:
            faults[_SWALLOWED], kept = "swallows", f"swallows OR ({kept})"
        fault = "".join(f" WHEN {test} THEN {i}" for i, test in sorted(faults.items()))
        return f"""
            SELECT record, CASE WHEN false THEN NULL{fault} END,
                {person}, {label}, {", ".join(values)}
            FROM ({scan}) WHERE {kept}"""


_STRAY_QUOTE = (
    "has a quoted cell that spans lines and holds a whole row's separators.\n"
    "  A stray quote may have swallowed other rows. If the cell is meant so, set [data] "
    "multiline = true."
)
_NO_ID = (
    "the person's id is missing, or was rounded to a form like 1.2E+15.\n"
    "  Every row needs its person's full id, or nobody can say whose budget it spends."
)
_NO_NUMBER = {
    mark: f"the cell is not a plain number with a decimal {name}.\n"
    f"  If its text stands for no value, add it to [data] missing. For decimal {other}s,\n"
    f'  set [data] decimal = "{other_mark}". Units and thousands separators must go.'
    for mark, name, other, other_mark in (
        (".", "point", "comma", ","),
        (",", "comma", "point", "."),
    )
}
