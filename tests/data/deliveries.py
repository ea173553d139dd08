"""Small files for the tests of reading, and the checks that a cycle runs on them."""

import csv

import duckdb

from dpops.data.checks import check_contents
from dpops.data.table import Table
from dpops.project.file_tables import Dialect
from dpops.project.schema import Label


def write_csv(file, columns, encoding="utf-8"):
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("w", newline="", encoding=encoding) as text:
        csv.writer(text).writerows([columns, *zip(*columns.values(), strict=True)])
    return file


def write_parquet(file, columns, **expressions):
    """Columns are text, except where an SQL expression of that text, `cell`, is given."""
    file.parent.mkdir(parents=True, exist_ok=True)
    cells = ", ".join(
        f"(SELECT {expressions.get(name, 'cell')} FROM (SELECT {name} AS cell)) AS {name}"
        for name in columns
    )
    lists = ", ".join(f"unnest(${name}::VARCHAR[]) AS {name}" for name in columns)
    query = f"COPY (SELECT {cells} FROM (SELECT {lists}, unnest($at) AS turn) ORDER BY turn) TO $to"
    given = {name: [None if c is None else str(c) for c in cs] for name, cs in columns.items()}
    turns = list(range(len(next(iter(given.values())))))
    duckdb.execute(query, given | {"at": turns, "to": str(file)})
    return file


def checked(files, features, label=None, person="id", **dialect):
    """The files as a table, if they pass the free checks. The label's column is `y`."""
    label = Label(column="y", **(label or {"positive": "1"}))
    table = Table(files, Dialect(**dialect), features, label, person)
    check_contents(table)
    return table


def held(table, expression):
    return [value for (value,) in table.rows(f"SELECT {expression} FROM cells")]
