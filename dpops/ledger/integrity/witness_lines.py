"""The text of a witness, wherever it is kept.

For each link it has a line of JSON with the link's facts, and then a short line with the link's
number and digest. Whatever follows the last such line was cut off or only reserves room.
"""

import json
import mmap
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

Text = mmap.mmap | bytes

_MARK = b"\nlink "
_SEEN = re.compile(rb"\nlink (\d+) ([0-9a-f]{64})\n")
# The last short line fits in this many bytes.
TAIL = 100
# Stands for lines that are gone. It reads as a link whose facts are damaged.
GAP = b"?\nlink 0 " + b"0" * 64 + b"\n"


@dataclass(frozen=True)
class WitnessHead:
    """A link that the witness was told of, and where in the text its short line starts and ends."""

    number: int
    digest: str
    start: int
    end: int


def lines_of(number: int, digest: str, facts: Mapping[str, Any]) -> bytes:
    return f"{json.dumps(facts)}\nlink {number} {digest}\n".encode()


def last_seen(text: Text) -> WitnessHead | None:
    before = len(text)
    while (start := text.rfind(_MARK, 0, before)) >= 0:
        if found := _SEEN.match(text[start : start + TAIL]):
            return WitnessHead(int(found[1]), found[2].decode(), start, start + found.end())
        before = start
    return None


def every_seen(text: Text) -> list[WitnessHead]:
    return [WitnessHead(int(m[1]), m[2].decode(), *m.span()) for m in _SEEN.finditer(text)]
