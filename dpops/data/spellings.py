"""Refusing a value or an id that is spelled in two ways which would be read as two.

These checks compare cells by the macro `loose`. They name files and columns, and quote only what
the project file lists.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path

from dpops.data.table import Table
from dpops.data.text import is_utf8_beyond_ascii
from dpops.project.columns import Listed, is_number

# Two different values do not each fill so many rows of one file, and none of the other, by chance.
TELLING_ROWS = 10

# Each file's values in one column, as the model reads them: '' stands for every missing one.
# The parameters are the column's listed values and its place.
VALUES = """
    listed AS (SELECT unnest(canonical_list($1)) AS value, unnest($1::VARCHAR[]) AS written),
    spelled AS MATERIALIZED (
        SELECT file, canonical(cell) AS value, rows FROM seen WHERE place = $2),
    held AS MATERIALIZED (
        SELECT file, written IS NOT NULL AS is_listed, sum(rows) AS rows,
            CASE WHEN is_listed OR NOT list_contains(getvariable('missing'), value)
            THEN value ELSE '' END AS value
        FROM spelled LEFT JOIN listed USING (value) GROUP BY ALL)"""


def spelling_problems(table: Table) -> Iterator[str]:
    """One sentence for each file or column in which a spelling would be misread."""
    yield from _other_encodings(table)
    if table.person and len(table.sources) > 1:
        yield from _respelled_ids(table)
    label = table.label
    if label and (listed := label.positive or label.classes):
        key = "[label] positive" if label.positive else "[label] classes"
        yield from _respelled_values(table, label.column, listed, key)
    for name, feature in table.features.items():
        if not is_number(feature):
            values = feature.values if isinstance(feature, Listed) else None
            yield from _respelled_values(table, name, values or (), "its values")


def _other_encodings(table: Table) -> Iterator[str]:
    """An encoding such as Latin-1 takes almost any bytes, so UTF-8 would pass as other letters."""
    encoding = table.dialect.encoding
    for source in () if encoding.startswith("utf") else table.sources:
        if source.text and is_utf8_beyond_ascii(source.file):
            yield (
                f'{source.file} is UTF-8, but [data] encoding is "{encoding}". Save all the files '
                "in one encoding, and name that one."
            )


def _respelled_values(table: Table, column: str, listed: Sequence[str], key: str) -> Iterator[str]:
    def path(file: int) -> Path:
        return table.sources[file].file

    parameters = list(listed), table.place_of(column)
    is_label = column not in table.features
    for file, written in table.rows(_NEAR_A_LISTED_VALUE, *parameters, is_label) if listed else ():
        remedy = "Spell it as listed" if "classes" in key else f"Add that spelling to {key}"
        yield (
            f'{path(file)}, column "{column}": "{written}" is spelled or typed in another way, '
            f"which would be read as another value. {remedy}, or export the files alike."
        )
    if len(table.sources) < 2:
        return
    twins: dict[str, list[dict[int, int]]] = defaultdict(list)
    for loose, rows_by_file in table.rows(_TWINS, *parameters):
        twins[loose].append(rows_by_file)
    for loose, spellings in twins.items():
        for one, other in combinations(spellings, 2):
            if one.keys() & other.keys():
                continue
            first, second = (max(rows, key=rows.__getitem__) for rows in (one, other))
            if min(one[first], other[second]) >= TELLING_ROWS:
                yield (
                    f'{path(first)} and {path(second)}, column "{column}": '
                    f"{_TWO_VALUES if loose else _TWO_BLANKS}"
                )
                return


# Where one file holds both spellings they are taken for two values, like 250.1 and 250.10. But a
# label that differs from a listed one by a full stop or by quotes is never another label.
_NEAR_A_LISTED_VALUE = f"""
    WITH {VALUES},
    keyed AS MATERIALIZED (
        SELECT value, written, files, loose(value) AS key, unwrapped(value) AS bare
        FROM (SELECT value, list(file) AS files FROM held GROUP BY value)
        FULL JOIN listed USING (value))
    SELECT list_min(other.files) AS file, min(own.written)
    FROM keyed own JOIN keyed other USING (key)
    WHERE key <> '' AND own.written IS NOT NULL AND other.written IS NULL
        AND (NOT list_has_any(coalesce(own.files, []), other.files) OR $3 AND own.bare = other.bare)
    GROUP BY ALL ORDER BY file"""
# Where values are listed, all unlisted ones are read alike, so only blanks can be told apart.
_TWINS = f"""
    WITH {VALUES}
    SELECT loose(value) AS key, rows_by_file FROM (
        SELECT value, map(list(file), list(rows)) AS rows_by_file FROM held WHERE NOT is_listed
        GROUP BY value HAVING max(rows) >= {TELLING_ROWS})
    WHERE key = '' OR len($1) = 0 ORDER BY value"""
_TWO_VALUES = (
    "they spell or type one value in two ways, such as true and 1, or 7.5 and 7.50. Export the "
    "files alike or, if those are two values, list the column's values."
)
_TWO_BLANKS = (
    "they write a missing value in two ways, such as an empty cell and NULL. Add the placeholder "
    "to [data] missing or, if it is a value, list it."
)

# An id's punctuation, which a file mostly keeps from row to row. A fraction's type decides how
# many zeros end it, and bytes have punctuation at random.
_SHAPE = r"""CASE
    WHEN contains(lower(id), '\x') THEN 'bytes'
    WHEN regexp_full_match(id, '-?\d*\.\d+') THEN $1[file + 1]
    ELSE regexp_replace(id, '[0-9A-Za-z]+', '', 'g') END"""
_ID_TEXT = r"""CASE WHEN contains(lower(id), '\x')
    THEN coalesce(try(decode(TRY_CAST(id AS BLOB))), hex(TRY_CAST(id AS BLOB)), id) ELSE id END"""


def _respelled_ids(table: Table) -> Iterator[str]:
    """Ids such as 123-45 and 12345, each in a file that never has the other's punctuation."""
    assert table.person
    types = [source.type_of(table.person) for source in table.sources]
    query = f"SELECT file, list(DISTINCT {_SHAPE}) FROM cells GROUP BY file"
    shapes = {file: frozenset(found) for file, found in table.rows(query, types)}
    if len(set(shapes.values())) < 2:
        return
    twins = f"""
        SELECT DISTINCT arg_min((file, shape), spelling), arg_max((file, shape), spelling)
        FROM (SELECT file, {_SHAPE} AS shape, hash(lower(id)) AS spelling, {_ID_TEXT} AS text
            FROM cells)
        GROUP BY hash(loose(text)) HAVING min(spelling) < max(spelling) ORDER BY ALL"""
    for (first, one), (second, other) in table.rows(twins, types):
        if one not in shapes[second] and other not in shapes[first]:
            yield (
                f"{table.sources[first].file} and {table.sources[second].file}, column "
                f'"{table.person}": they spell or type the same ids in two ways, so one person '
                "would count as two. Export the ids as the earlier files have them."
            )
            return
