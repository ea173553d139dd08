"""Mistakes in the project file that only the data can show, caught before anything is paid.

These are input errors, which the promise leaves out. They repeat what the project file says and
nothing that a cell holds.
"""

from collections.abc import Iterator

from dpops.data.table import Table
from dpops.errors import listing
from dpops.project.columns import Label, Listed, is_number


def check_contents(table: Table, label: Label) -> None:
    problems = list(_label_problems(table, label)) or list(_feature_problems(table))
    if problems:
        raise listing("The data does not match the project file:", problems)


def _label_problems(table: Table, label: Label) -> Iterator[str]:
    def occurs(condition: str, *parameters: object) -> bool:
        return bool(table.ask(f"SELECT EXISTS (FROM cells WHERE {condition})", *parameters))

    column = f'the label column "{label.column}"'
    if label.classes:
        seen = set(table.array("SELECT DISTINCT label FROM cells")["label"])
        for index, name in enumerate(label.classes):
            if index not in seen:
                yield f'{column} never holds the class "{name}". Correct [label] classes.'
    elif not occurs("true"):
        yield f"no row has a value in {column}."
    elif label.positive:
        positive = " or ".join(f'"{value}"' for value in label.positive)
        if not occurs("label = 1"):
            yield f"{column} never holds {positive}. Correct [label] positive."
        if not occurs("label = 0"):
            yield f"{column} holds nothing but {positive}. Rows with no label are left out."
    elif label.range and not occurs("label BETWEEN ? AND ?", *label.range):
        yield f"{column} never lies in {list(label.range)}. Correct [label] range."


def _feature_problems(table: Table) -> Iterator[str]:
    for name, feature in table.features.items():
        if not isinstance(feature, Listed):
            continue
        # A column that is wholly missing is no mistake: it may be filled in later.
        column = table.column_of(name)
        if is_number(feature):
            assert feature.range
            hits = f"SELECT bool_or({column} BETWEEN ? AND ?) FROM cells WHERE NOT isnan({column})"
            if table.ask(hits, *feature.range) is False:
                yield f'the column "{name}" never lies in {list(feature.range)}. Correct its range.'
        else:
            hits = f"""
                WITH occurring AS MATERIALIZED (SELECT DISTINCT {column} FROM cells)
                SELECT bool_or(list_contains(canonical_list(?), cell))
                FROM (SELECT canonical({column}) AS cell FROM occurring)
                WHERE NOT list_contains(getvariable('missing'), cell)"""
            if table.ask(hits, list(feature.values or ())) is False:
                yield f'the column "{name}" holds none of its listed values. Correct the list.'
