"""Keeps text in a CSV file from being run as a formula by a spreadsheet."""

import re


def escape_formula(cell: object) -> object:
    """Prefix a cell with an apostrophe if a spreadsheet would run it as a formula."""
    risky = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if risky and not re.fullmatch(r"[-+]\d+", str(cell)) else cell
