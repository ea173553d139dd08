"""Conversion of Python values to values that JSON can represent."""

import json
from typing import Any

from pydantic_core import to_jsonable_python


def jsonable(value: object) -> Any:
    """Convert a value to JSON types. JSON has no infinity, so an unbounded ε becomes null."""
    return json.loads(json.dumps(to_jsonable_python(value)), parse_constant=lambda _name: None)
