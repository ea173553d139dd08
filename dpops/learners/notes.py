"""The notes that an export carries, so that it can be read without its ledger."""

import json
import keyword
import re
from collections.abc import Iterable

from dpops.project.card import TableCard

# An export is deployed outside the ledger, so it carries only these parts of the card.
_EXPORTED = ("learner", "encoding", "architecture", "people", "warm_start", "calibration")


def export_notes(project: str, card: TableCard) -> str:
    notes = {"project": project, "inputs": input_names(card.table_schema.inputs())}
    notes |= {key: value for key, value in card.to_json().items() if key in _EXPORTED}
    return json.dumps(notes, indent=2)


def input_names(columns: Iterable[str]) -> dict[str, str]:
    """Map each column to its name in the signature, which must be a Python identifier."""
    names: dict[str, str] = {}
    for column in sorted(columns, key=lambda column: (not column.isidentifier(), column)):
        name = re.sub(r"[^A-Za-z0-9]", "_", column)
        name = name if name[0].isalpha() else f"column_{name}"
        while keyword.iskeyword(name) or name == "self" or name in names.values():
            name += "_"
        names[column] = name
    return names
