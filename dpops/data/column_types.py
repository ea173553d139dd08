"""How a typed column, such as one of a Parquet file, becomes the text that all rules read.

Types are DuckDB's names for them. A text file's columns are all VARCHAR.
"""

import re

TEXT, BYTES = "VARCHAR", "BLOB"
# From here on, a floating-point type cannot hold every whole number.
_FIRST_ROUNDED = {"FLOAT": 2**24, "DOUBLE": 2**53}
_NO_SINGLE_VALUE = {
    r".*\]": "lists",
    r"MAP.*": "maps",
    r"(STRUCT|UNION).*": "records",
    r"JSON": "JSON",
    r"VARIANT": "values of mixed types",
    r"GEOMETRY.*": "geometries",
}


def as_text(column: str, kind: str, *, is_id: bool = False) -> str:
    """SQL for a cell's text. Bytes are decoded as UTF-8, unless they are a person's id.

    Binary ids, such as hashes, are sometimes valid UTF-8 by chance, and a person's block follows
    from the id's text for ever. So ids keep one form, with each unusual byte written like \\xC3.
    """
    if kind == BYTES and not is_id:
        return f"coalesce(try(decode({column})), {column}::VARCHAR)"
    if kind == "TIMESTAMP WITH TIME ZONE":
        # A plain cast would use the time zone of the machine.
        return f"({column} AT TIME ZONE 'UTC')::VARCHAR || '+00'"
    return f"{column}::VARCHAR"


def no_single_value(kind: str, *, is_id: bool = False) -> str | None:
    """What the column holds, if that is not one plain value in each row."""
    held = (name for pattern, name in _NO_SINGLE_VALUE.items() if re.fullmatch(pattern, kind))
    found = next(held, None)
    # A record of a site and a number names one person as well as any text does.
    return None if is_id and found == "records" else found


def rounded(cell: str, kind: str) -> str:
    """SQL for whether an id, given as text, is too large for its column's type to keep."""
    if kind not in _FIRST_ROUNDED:
        return "false"
    number = f"TRY_CAST({cell} AS DOUBLE)"
    return f"(abs({number}) >= {_FIRST_ROUNDED[kind]} AND NOT isnan({number}))"
