"""The few operations on whole columns that expressions are made of, and their form in NumPy.

Each gives a row's result from that row alone. A SavedModel has the same operations in TensorFlow,
so an expression is defined once and means the same in training and in serving.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from dpops.data import values
from dpops.data.columns import Text

# A column of float64 with NaN for a missing value, a column of booleans, and a column of text.
Numbers = Any
Mask = Any
Texts = Any

# The characters that `values.OUTER_SPACE` matches. Python's patterns have no class for them.
_SPACES = "\t\n\f\r \xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)
_WHOLE_NUMBER = re.compile(values.WHOLE_NUMBER, re.ASCII)
# TensorFlow fails on a number of 32 characters or more.
LONGEST_NUMBER = 31


class Operations(Protocol):
    """Operations on columns of one length. Arithmetic and comparison use Python's operators."""

    def constant(self, value: float | str) -> Numbers | Texts: ...

    def is_text(self, column: Numbers | Texts) -> bool: ...

    def where(self, mask: Mask, first: Any, second: Any) -> Any:
        """Choose between two columns of numbers, or two of text."""

    def function(self, name: str, numbers: Numbers) -> Any:
        """Apply the NumPy function `abs`, `ceil`, `exp`, `floor`, `isfinite`, `log` or `sqrt`."""

    def single(self, numbers: Numbers) -> Numbers:
        """Round to 32 bits, and return the result in 64."""

    def trimmed(self, text: Texts) -> Texts: ...

    def same(self, first: Texts, second: Texts) -> Mask:
        """Compare as categories are compared, whatever the case, outer spaces or leading zeros."""

    def position(self, text: Texts, among: Sequence[str]) -> Numbers:
        """The place of the first of `among` that is the `same`, or its length if there is none."""

    def groups(self, text: Texts, pattern: str) -> list[Texts]:
        """The groups of a pattern that matches the whole text. All are empty if it does not.

        The pattern may hold no literal parenthesis.
        """

    def to_number(self, text: Texts) -> Numbers:
        """Convert a number with either decimal mark. Text that is empty or too long is missing."""

    def to_text(self, numbers: Numbers) -> Texts:
        """Write whole numbers. A missing one is empty."""


def canonical(text: str) -> str:
    """Trim, lower-case and normalise whole numbers, exactly as an exported model does."""
    # TensorFlow's lower() ends the text at a NUL.
    lower = text.strip(_SPACES).partition("\0")[0].lower()
    return _WHOLE_NUMBER.sub(values.PLAIN_WHOLE_NUMBER, lower)


def plainly_spelled(text: str) -> str:
    """Trim the text and normalise whole numbers as `canonical` does, but keep its letter case."""
    return _WHOLE_NUMBER.sub(values.PLAIN_WHOLE_NUMBER, text.partition("\0")[0].strip(_SPACES))


class NumpyOperations:
    """`Operations` on arrays. Each distinct text is worked on once."""

    def __init__(self, rows: int) -> None:
        self._rows = rows

    def constant(self, value: float | str) -> Numbers | Text:
        if isinstance(value, str):
            return Text(np.array([value], object), np.zeros(self._rows, np.int8))
        return np.full(self._rows, value, np.float64)

    def is_text(self, column: Numbers | Text) -> bool:
        return isinstance(column, Text)

    def where(self, mask: Mask, first: Any, second: Any) -> Any:
        if not isinstance(first, Text):
            return np.where(mask, first, second)
        codes = np.where(mask, first.codes, second.codes.astype(np.int64) + len(first.values))
        return Text(np.concatenate([first.values, second.values]), codes)

    def function(self, name: str, numbers: Numbers) -> Any:
        return getattr(np, name)(numbers)

    def single(self, numbers: Numbers) -> Numbers:
        return numbers.astype(np.float32).astype(np.float64)

    def trimmed(self, text: Text) -> Text:
        # A sample of rows keeps all of its table's values, most of which it may not use.
        used, codes = np.unique(text.codes, return_inverse=True)
        return Text(np.array([value.strip(_SPACES) for value in text.values[used]], object), codes)

    def same(self, first: Text, second: Text) -> Mask:
        known: dict[str, int] = {}

        def number(value: str) -> int:
            return known.setdefault(canonical(value), len(known))

        return _each(first, number) == _each(second, number)

    def position(self, text: Text, among: Sequence[str]) -> Numbers:
        places = {canonical(value): at for at, value in reversed(list(enumerate(among)))}
        return _each(text, lambda value: places.get(canonical(value), len(among)))

    def groups(self, text: Text, pattern: str) -> list[Text]:
        compiled = re.compile(pattern, re.DOTALL)
        matches, blank = map(compiled.fullmatch, text.values), ("",) * compiled.groups
        found = np.array([match.groups("") if match else blank for match in matches], object)
        return [encoded_text(group)[text.codes] for group in found.reshape(-1, compiled.groups).T]

    def to_number(self, text: Text) -> Numbers:
        def convert(value: str) -> float:
            return float(value.replace(",", ".") if 0 < len(value) <= LONGEST_NUMBER else "nan")

        return _each(text, convert)

    def to_text(self, numbers: Numbers) -> Text:
        distinct, codes = np.unique(numbers, return_inverse=True)
        return Text(np.array(["" if n != n else str(int(n)) for n in distinct], object), codes)


def encoded_text(cells: Sequence[str]) -> Text:
    known: dict[str, int] = {}
    codes = np.array([known.setdefault(cell, len(known)) for cell in cells], np.int32)
    return Text(np.array(list(known), object), codes)


def _each(text: Text, convert: Callable[[str], float]) -> Numbers:
    return np.array([convert(value) for value in text.values], np.float64)[text.codes]
