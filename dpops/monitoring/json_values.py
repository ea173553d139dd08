"""Values as JSON can hold them."""

import json
from typing import Any

from pydantic_core import to_jsonable_python


def jsonable(value: object) -> Any:
    """JSON has no infinity, so an ε that nothing bounds becomes null."""
    return json.loads(json.dumps(to_jsonable_python(value)), parse_constant=lambda _name: None)
