"""Inspects raw files to draft a project file.

The privacy guarantee does not cover this step, and no cell's value is kept.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice

import duckdb

from dpops.data import files, values
from dpops.data.csv_text import BackslashEscapes, guess_encoding
from dpops.errors import InputError
from dpops.project.date_formats import MONTHS
from dpops.project.file_tables import Dialect
from dpops.project.schema import MAX_FEATURES, Label
from dpops.project.section import casefolded
from dpops.scaffold.infer_dates import date_features, date_format
from dpops.scaffold.infer_types import ColumnStats, guess
from dpops.scaffold.template import Guess, Survey
from dpops.sources.base import Fetched, File

# A draft's [data] missing comes from these lists alone, so it repeats nothing that a person wrote.
_NO_VALUE = ("?", "NA", "N/A", "#N/A", "<NA>", "NULL", "(null)", "\\N", "NaN")
# These may be real values, so they count as missing only in numeric columns.
_NO_NUMBER = ("None", "nil", "missing", "unknown", "n.a.", "-", "--", ".", "#DIV/0!", "#VALUE!")

_LONGEST_NAME = 250
_SAMPLED_ROWS, _SAMPLED_CELLS = 20_000, 1_000_000
_MONTH = rf"(?i:{'|'.join(MONTHS)})\pL{{0,6}}"
_DATE = (
    r"^(\pL{3,9},?\pZ)?(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}"
    r"|\d\d?\pL{0,2}[-/.\pZ]+\pL{3,9}[-/.,\pZ]+\d{2,4}|\pL{3,9}\.?\pZ\d\d?\pL{0,2},?\pZ\d{4})"
    r"|^(\d\d?:\d\d|(19|20)\d\d-[01]\d$|(19|20)\d\d[01]\d[0-3]\d$"
    rf"|(\d\d)?{_MONTH}[-.\pZ]?\d{{4}}$)"
)
_NUMBER = (
    "CASE WHEN getvariable('comma') AND in_text THEN comma_number(cell) ELSE point_number(cell) END"
)

# Whether the decimal mark is a comma. Each column has one vote; 1,234 and 1.234 are ignored.
_COMMA = r"""
    SELECT coalesce(sum(sign(votes)) > 0, false) FROM (
        SELECT sum(contains(cell, ',')::INTEGER - contains(cell, '.')::INTEGER) AS votes
        FROM sampled WHERE in_text AND regexp_full_match(cell, '[-−+]?\d*[.,]\d+([eE][-+]?\d+)?')
            AND NOT regexp_full_match(cell, '[-−+]?[1-9]\d{0,2}[.,]\d{3}')
        GROUP BY place)"""
# Columns in which every mark has three digits after it, and could separate thousands.
_AMBIGUOUS = r"""
    SELECT place FROM sampled WHERE in_text AND regexp_matches(cell, '\d[.,]|[.,]\d')
    GROUP BY place HAVING bool_and(regexp_full_match(cell, '[-−+]?[1-9]\d{0,2}[.,]\d{3}'))"""
_COLUMN_STATS = rf"""
    SELECT place, count(*), count(DISTINCT canonical(cell)), avg(len(split(cell, ' '))),
        max(number) - min(number),
        CASE WHEN min(len(cell)) = max(len(cell)) THEN min(len(cell)) END,
        count(number) / count(*), avg(coalesce(number = round(number), false)::INTEGER),
        avg(regexp_full_match(cell, '0\d+')::INTEGER), avg(regexp_matches(cell, $date)::INTEGER),
        avg(regexp_matches(cell, '\S@\S+\.|://')::INTEGER),
        avg(regexp_full_match(cell, '[-+\p{{Sc}} ]*\d[\d.,''\p{{Z}}]*(%|\p{{Sc}}|\pL{{1,3}})?')
            ::INTEGER)
    FROM (SELECT *, {_NUMBER} AS number FROM sampled)
    WHERE cell <> '' AND NOT list_contains($placeholders, lower(cell)) GROUP BY place"""


def survey(
    paths: Sequence[Fetched],
    label: Label | None,
    person: str | None,
    encoding: str | None = None,
    *,
    synthetic: bool = False,
    column: str | None = None,
) -> Survey:
    """Work out how to read these files and what kind each column is, for a draft.

    The header is the line that holds the person, the label and `column`, as far as they are given.
    """
    encoding = encoding or _encoding(paths)
    look = partial(_survey, paths, label, person, column, synthetic)
    try:
        return look(Dialect(encoding=encoding))
    except BackslashEscapes:
        return look(Dialect(encoding=encoding, backslash_escapes=True))


def _survey(
    paths: Sequence[Fetched],
    label: Label | None,
    person: str | None,
    known_column: str | None,
    synthetic: bool,
    dialect: Dialect,
) -> Survey:
    db, roles = values.connect(), list(filter(None, [label.column if label else None, person]))
    amount = label.column if label and label.range else None
    named = [*roles, *filter(None, [known_column])]
    layouts = [files.locate(db, path, named, dialect) for path in paths]
    for layout in layouts:
        _refuse_data_row_as_header(layout, named)
    headed = list(_by_header(db, layouts, roles))
    names = [*roles, *(column.name for column in headed if not column.remark)]

    rows = max(min(_SAMPLED_ROWS, _SAMPLED_CELLS // len(names)) // len(layouts), 20)
    sample = f"USING SAMPLE reservoir({rows} ROWS) REPEATABLE (0)"
    _gather(db, "sampled", layouts, names, "place, trimmed(cell), in_text FROM long", sample)
    if known_column and _has_its_name_as_a_value(db, names, known_column):
        raise InputError(
            f'"{known_column}" is also a value in its own column, so the first line seems to be a '
            "row of data.\n  Add a header to the file."
        )
    db.execute(f"SET VARIABLE comma = ({_COMMA})")
    labels = set(map(casefolded, label.positive or label.classes or ())) if label else set()
    known = {
        casefolded(word): word for word in _NO_VALUE + _NO_NUMBER if casefolded(word) not in labels
    }
    db.execute("SET VARIABLE known = ?", [["", *known]])
    stat_rows = db.execute(_COLUMN_STATS, {"date": _DATE, "placeholders": list(known)}).fetchall()
    stats = {names[place]: ColumnStats(*rest) for place, *rest in stat_rows}

    # One cell of text would stop a cycle, so here a sample is not enough.
    numeric = [name for name in names if name in stats and stats[name].numbers == 1]
    non_numeric = _non_numeric_cells(db, layouts, list(dict.fromkeys([*roles, *numeric])))
    # [data] missing holds for every column, so a word used as an id or label would drop rows.
    real_values = {casefolded(word) for word in _NO_NUMBER} & set().union(
        *(non_numeric[name] for name in roles if name != amount)
    )
    dated = [name for name in names[len(roles) :] if name in stats and stats[name].dates > 0.5]
    days = _distinct_days(db, layouts, dated)
    blanks = known.keys() - real_values
    formats = {name: date_format(days[name] - blanks) for name in dated}
    dates = {name: written for name, written in formats.items() if written}
    non_numeric |= {name: {*days[name]} for name in dates}
    columns = []
    for name, _, fault, *_ in (column for column in headed if column.name not in dates):
        only = name in numeric and not non_numeric[name] & {None, *real_values}
        column = (
            Guess(name, None, fault) if fault else guess(name, stats.get(name), all_numbers=only)
        )
        is_boolean = column.kind and all(layout.type_of(name) == "BOOLEAN" for layout in layouts)
        columns.append(_in_any_spelling(name) if is_boolean and not synthetic else column)
    numbers = [name for name, kind, *_ in columns if kind == "number"]
    numbers += [amount] if amount else []
    typed = [*numbers, *dates]
    missing = [
        word
        for cell, word in known.items()
        if any(cell in non_numeric[name] for name in typed + (roles if word in _NO_VALUE else []))
    ]
    if synthetic:
        order = [column.name for column in headed]
        columns += [Guess(name, "category", "dates, by [data.dates]") for name in dates]
        columns.sort(key=lambda column: order.index(column.name))
    else:
        columns += date_features(dates, [*roles, *(column.name for column in headed)])
    comma = db.execute("SELECT getvariable('comma')").fetchall()[0][0]
    settings = dialect.model_dump() | {"missing": missing, "decimal": "," if comma else "."}
    ambiguous_names = {names[place] for (place,) in db.execute(_AMBIGUOUS).fetchall()}
    ambiguous = [name for name in numbers if name in ambiguous_names]
    return Survey(Dialect.model_validate(settings), columns, ambiguous, dates, synthetic)


def _in_any_spelling(name: str) -> Guess:
    """A boolean reaches a model as true, t or 1, by the program that exported it."""
    quoted = '"' + name.replace('"', '""') + '"'
    yes, no = f"{quoted} in ('true', 't', '1')", f"{quoted} in ('false', 'f', '0')"
    return Guess(name, "category", "a flag", f"case when {yes} then 1 when {no} then 0 end", (0, 1))


def _refuse_data_row_as_header(layout: files.FileLayout, named: Sequence[str]) -> None:
    """Raise if the line that was taken for the header looks like a row of data.

    That happens if --label is given a value instead of a column's name. The draft would then
    contain a person's whole row as column names.
    """
    if not layout.text:
        return
    if not named:
        raise InputError(
            "With neither --person nor --label, give --column with the name of any one column.\n"
            "  It shows that the file has a header. Otherwise a person's row could become the "
            "table's column names."
        )
    above = islice(layout.text.records(), layout.skip)
    filled = [
        sum(bool(cell.strip()) for cell in row) for row in (layout.header, *(r for _, r in above))
    ]
    if max(filled[1:], default=0) >= max(filled[0], 2):
        raise InputError(
            f'{layout.file} has "{named[0]}" on line {layout.line}, below a line that looks '
            "like its header.\n  Give --label a column's name. If that line is the header, take "
            "out the lines above it."
        )


def _has_its_name_as_a_value(
    db: duckdb.DuckDBPyConnection, names: Sequence[str], name: str
) -> bool:
    places = db.execute("SELECT DISTINCT place FROM sampled WHERE lower(cell) = lower(?)", [name])
    return any(casefolded(names[place]) == casefolded(name) for (place,) in places.fetchall())


def _encoding(paths: Sequence[Fetched]) -> str:
    texts = [path for path in paths if isinstance(path, File) and files.is_text(path)]
    found = {name: path for path in texts if (name := guess_encoding(path))}
    if len(found) > 1:
        each = " and ".join(f"{path} is {name}" for name, path in found.items())
        raise InputError(f"The files differ in their encoding: {each}. Save them all as UTF-8.")
    return next(iter(found), "utf-8")


def _by_header(
    db: duckdb.DuckDBPyConnection, layouts: Sequence[files.FileLayout], roles: Sequence[str]
) -> Iterator[Guess]:
    """Yield all columns but the person and label, with a remark if name or type rules one out."""
    seen = set(map(casefolded, roles))
    for layout in layouts:
        for at, cell in enumerate([*layout.header[: layout.width], *layout.partitions], 1):
            name = cell.strip() or f"column {at}"
            if casefolded(name) in seen:
                continue
            seen.add(casefolded(name))
            counts = {len(other.positions.get(casefolded(name), ())) for other in layouts}
            faults = {
                "has no name": not cell.strip(),
                "has a name that a project file cannot hold": len(name) > _LONGEST_NAME
                or "\0" in name,
                "is the name of two columns": max(counts) > 1,
                "is not in every file": any(
                    casefolded(name) not in other.names for other in layouts
                ),
                f"comes after the first {MAX_FEATURES:,}": len(seen) > MAX_FEATURES,
            }
            held = (other.unreadable_as(db, name) for other in layouts)
            remarks = chain(filter(faults.get, faults), (f"holds {what}" for what in held if what))
            yield Guess(name, None, next(remarks, ""))


def _non_numeric_cells(
    db: duckdb.DuckDBPyConnection, layouts: Sequence[files.FileLayout], names: Sequence[str]
) -> dict[str, set[str | None]]:
    """Return each column's non-numeric cells: known placeholders, and None for any other text."""
    if not names:
        return {}
    select = f"""DISTINCT place,
            CASE WHEN list_contains(getvariable('known'), lower(trimmed(cell)))
            THEN lower(trimmed(cell)) END, in_text
        FROM long WHERE cell IS NOT NULL AND ({_NUMBER}) IS NULL"""
    _gather(db, "non_numeric", layouts, names, select)
    found: dict[str, set[str | None]] = {name: set() for name in names}
    for place, cell in db.execute("SELECT DISTINCT place, cell FROM non_numeric").fetchall():
        found[names[place]].add(cell)
    return found


def _distinct_days(
    db: duckdb.DuckDBPyConnection, layouts: Sequence[files.FileLayout], names: Sequence[str]
) -> dict[str, set[str]]:
    """Return each column's cells, in lower case and without a time of day."""
    found: dict[str, set[str]] = {name: set() for name in names}
    if names:
        day = r"regexp_replace(lower(trimmed(cell)), '(\d)(t|,? +(at +)?)\d\d?:\d\d.*', '\1')"
        _gather(db, "days", layouts, names, f"DISTINCT place, {day}, in_text FROM long")
        for place, cell in db.execute("SELECT place, cell FROM days WHERE cell <> ''").fetchall():
            found[names[place]].add(cell)
    return found


def _gather(
    db: duckdb.DuckDBPyConnection,
    table: str,
    layouts: Sequence[files.FileLayout],
    names: Sequence[str],
    select: str,
    sample: str = "",
) -> None:
    """Create `table` from a query over `long`, which has one row for each cell of the columns."""
    db.execute(f"CREATE TABLE {table} (place INTEGER, cell VARCHAR, in_text BOOLEAN)")
    listed = ", ".join(f"c{i}" for i in range(len(names)))
    for layout in layouts:
        for scan, given in layout.scans(names):
            long = f"""SELECT unnest(range({len(names)})) AS place, unnest([{listed}]) AS cell,
                {layout.text is not None} AS in_text FROM (FROM ({scan}) {sample})"""
            try:
                layout.run(db, f"INSERT INTO {table} WITH long AS ({long}) SELECT {select}", given)
            except duckdb.Error:
                continue
            break
        else:
            raise files.unreadable(layout)
