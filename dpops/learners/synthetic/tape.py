"""Records what the mechanisms of a run release, so that the run can be repeated without the rows.

If the repeat gives the same generator, then nothing reached it but through those mechanisms.
"""

from collections import deque
from copy import deepcopy
from typing import Any, TypeVar, cast

Quota = TypeVar("Quota")


class Tape:
    """The results of calls to some quotas, in their order."""

    def __init__(self) -> None:
        self._results: deque[Any] = deque()
        self._playing = False

    def through(self, quota: Quota) -> Quota:
        """Wrap a quota, so that the tape records its methods' results or plays them back."""
        return cast(Quota, _Taped(self, quota))

    def rewind(self) -> None:
        """From now on, answer each call with the next recorded result, and use no quota."""
        self._playing = True

    def call(self, method: Any, *arguments: Any) -> Any:
        if self._playing:
            return self._results.popleft()
        self._results.append(deepcopy(result := method(*arguments)))
        return result


class _Taped:
    def __init__(self, tape: Tape, quota: object) -> None:
        self._tape, self._quota = tape, quota

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._quota, name)
        return (lambda *arguments: self._tape.call(found, *arguments)) if callable(found) else found
