"""Passes what one stage has read to the next stage of the same run, in memory."""

from typing import Any


class Handover:
    """Holds one value for one use, so that a whole run parses its data once.

    The value is labelled with everything that it was made from. A stage that would read anything
    else, or anybody else, finds nothing and reads for itself.
    """

    def __init__(self) -> None:
        self._held: tuple[object, Any] | None = None

    def put(self, made_from: object, value: Any) -> None:
        self._held = made_from, value

    def take(self, made_from: object) -> Any:
        """Return the value if it was made from this, else None. It is let go in either case."""
        held, self._held = self._held, None
        return held[1] if held and held[0] == made_from else None

    def holds(self, made_from: object) -> bool:
        return self._held is not None and self._held[0] == made_from
