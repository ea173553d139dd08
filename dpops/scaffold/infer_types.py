"""Guesses a column's kind from its name and summary statistics of a sample.

Only `dpops new` guesses. A cycle always uses the kinds that the project file declares.
"""

import re
from dataclasses import dataclass

from dpops.scaffold.template import Guess

# More values than this would overfill the slots that a category is hashed to.
_MAX_CATEGORIES = 1_000
_FEW = 100

_PERSONAL = re.compile(
    r"(^|(first|last|full|given|family|middle|sur|user|patient|customer) ?)name$"
    r"|\b(e ?mail|(tele)?phone|mobile|address|street|ssn|iban|passport|mrn)( number| no)?$"
)
_ID = re.compile(r"^id\b|\b(id|uuid|guid|key|no|nr|nbr|number|ref)$")
_CODE = re.compile(r"(code|\bzip|\bplz|\bcd|\b(type|status|category|region|district|department))$")


@dataclass(frozen=True)
class ColumnStats:
    """Summary statistics of the sampled, non-missing cells of a column.

    Attributes:
        span: The largest number minus the smallest.
        one_length: The length of the cells, if all have the same.
        numbers: The share of cells that are numbers. The fields after it are shares too.
        zero_led: Digits with a leading zero.
        addresses: Email addresses and URLs.
    """

    cells: int
    distinct: int
    mean_words: float
    span: float | None
    one_length: int | None
    numbers: float
    whole: float
    zero_led: float
    dates: float
    addresses: float
    # Numbers, if a currency sign, a unit and thousands separators are allowed.
    amounts: float

    @property
    def is_row_number(self) -> bool:
        """Whether it looks like a row number: integers that repeat far less than by chance."""
        if self.whole < 1 or not self.span or self.distinct < 0.95 * self.cells:
            return False
        return self.cells**2 / (2 * self.span) > 5 * (self.cells - self.distinct + 1)


def guess(name: str, seen: ColumnStats | None, *, all_numbers: bool) -> Guess:
    """Guess whether a column is a number or a category, or why it should be left out.

    `all_numbers` says whether every cell in the files, sampled or not, is a number or missing.
    """
    if seen is None:
        return Guess(name, None, "is empty, or nearly")
    if seen.distinct == 1:
        return Guess(name, None, "holds one value, or nearly")
    words = " ".join(re.findall(r"[^\W_]+", re.sub(r"([a-z])([A-Z])", r"\1 \2", name))).lower()
    mostly_new = seen.distinct > max(seen.cells / 2, 10)
    many = mostly_new or seen.distinct > _FEW
    if seen.dates > 0.5:
        return Guess(name, None, "holds times with no date, or dates in no single known format")
    if (
        (_PERSONAL.search(words) and seen.distinct > 2)
        or (_ID.search(words) and many)
        or (seen.whole == 1 and many and (seen.one_length or 0) >= 8)
        or seen.addresses > 0.5
        or seen.is_row_number
    ):
        return Guess(name, None, "looks like an identifier")
    if seen.mean_words >= 7 or (seen.mean_words >= 3 and many):
        return Guess(name, None, "looks like free text")
    coded = seen.whole == 1 and (seen.zero_led > 0 or _ID.search(words) or _CODE.search(words))
    if all_numbers and not coded:
        if seen.whole == 1 and seen.distinct == 2 and seen.span == 1:
            return Guess(name, "category", "a flag")
        return Guess(name, "number")
    mixed = not all_numbers and seen.amounts > 0.5
    if mostly_new or seen.distinct > _MAX_CATEGORIES:
        if mixed:
            return Guess(name, None, "has many values, and text, units or separators among numbers")
        return Guess(name, None, "looks like an identifier: too many different values")
    if mixed:
        return Guess(name, "category", "mixes numbers with text")
    return Guess(name, "category", "numbers that look like codes" if coded else "")
