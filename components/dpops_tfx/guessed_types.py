"""Refusing the cases in which CsvExampleGen's guess at a column's type has changed its meaning.

It guesses from all rows, so one person's cell could change everybody's. Numbers are safe, since
they become float32 whatever the guess. So are whole numbers, since 007 and 7 are one value anyway.
"""

import re
from dataclasses import replace

import pyarrow as pa

from dpops.data import files, values
from dpops.errors import InputError
from dpops.project.project import Project
from dpops.project.schema import is_number
from dpops.sources.files import project_files

_JOINED = re.compile(r"[\s+-]*\d+(_\d+)+\s*")


def refuse_changed(project: Project, kinds: set[tuple[str, pa.DataType]]) -> None:
    """Raise if a guessed type changed an id or a code. `kinds` pairs columns with their types."""
    settings = project.settings
    inputs = settings.columns.inputs(settings.data.where)
    numbers = {name for name, feature in inputs.items() if is_number(feature)}
    if settings.label and settings.label.range:
        numbers.add(settings.label.column)
    codes = [(column, kind) for column, kind in kinds if column not in numbers]
    if rounded := sorted(column for column, kind in codes if pa.types.is_floating(kind)):
        raise InputError(
            f'The feature "{rounded[0]}" is stored as float32, which rounds ids and codes.\n'
            "  One cell such as 7.0 or NaN makes CsvExampleGen store a whole column so. Write\n"
            "  whole numbers plainly, or store the column as text."
        )
    if whole := sorted(column for column, kind in codes if pa.types.is_integer(kind)):
        _refuse_joined(project, whole)


def _refuse_joined(project: Project, columns: list[str]) -> None:
    """CsvExampleGen reads 12_34 as 1234, which as an id is another person, in another block.

    The examples keep no trace of that, so the files of `[data] path` are asked, if they are here.
    """
    if not (data := project.settings.data).path:
        return
    every_span = data.model_copy(update={"path": re.sub(r"\{[^}]*\}", "*", data.path)})
    settings = project.settings.model_copy(update={"data": every_span})
    try:
        paths = project_files(replace(project, settings=settings))
    except InputError:
        return
    connection = values.connect()
    for path in paths:
        source = files.locate(connection, path, columns, data)
        wanted = {source.position(column): column for column in columns}
        for line, row in source.text.records() if source.text else ():
            if line <= source.line or "_" not in "".join(row):
                continue
            for at, cell in enumerate(row):
                if at in wanted and _JOINED.fullmatch(cell):
                    raise InputError(
                        f'{path}, line {line}, column "{wanted[at]}": CsvExampleGen drops the '
                        "underscore between digits, which makes this another id or code.\n"
                        "  Use an ExampleGen that stores the column as text."
                    )
