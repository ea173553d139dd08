"""The formats of `[data.dates]`, as patterns that Python and TensorFlow match alike."""

import re
from typing import Annotated, NamedTuple

from pydantic import AfterValidator

from dpops.project.section import Name

ISO = "%Y-%m-%d"
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# What `dpops new` writes between two formats that both fit.
UNDECIDED = " or "

_FIELDS = {
    "Y": "([0-9]{4})",
    "y": "([0-9]{2})",
    "m": "([0-9]{1,2})",
    "b": "([A-Za-z]{3})[A-Za-z]{0,6}",
    "d": "([0-9]{1,2})(?:st|nd|rd|th)?",
}
# Spreadsheets and web pages write no-break spaces.
_SPACES = " \xa0\u202f"
_SEPARATOR = f"[-/.,{_SPACES}]+"
_WEEKDAY = f"(?:(?:[Mm]on|[Tt]ue|[Ww]ed|[Tt]hu|[Ff]ri|[Ss]at|[Ss]un)[a-z]{{0,6}}{_SEPARATOR})?"
# Any date may be followed by a time of day. Its fraction of a second is ignored.
_TIME = (
    r"(?:(?:T|,? +(?:at +)?)([0-9]{1,2}):([0-9]{2})(?::([0-9]{2})(?:[.,][0-9]+)?)?"
    r"(?: *([AaPp])\.?[Mm]\.?)? *(?:Z|UTC|GMT)?(?:([-+])([0-9]{2})(?::?([0-9]{2}))?)?)?"
).replace(" ", f"[{_SPACES}]")


class DatePattern(NamedTuple):
    """A pattern, and the `strftime` letter of each of its groups.

    The sign, the hours and the minutes of an offset from UTC have the letters `z`, `h` and `n`.
    """

    pattern: str
    fields: str


def date_pattern(written: str) -> DatePattern:
    """Translate a format such as "%d/%m/%Y", or raise `ValueError`."""
    if UNDECIDED in written:
        raise ValueError(
            "names two formats, since the dates fit both. Decide which is right, and keep only that"
        )
    date = re.sub(r"[T, ]*%[HIT].*", "", written).replace("%B", "%b").replace("%F", ISO)
    tokens = re.findall(f"%[Yymbd]|{_SEPARATOR}", date)
    fields = "".join(token[1] for token in tokens if token[0] == "%")
    if "".join(tokens) != date or sorted(fields.lower().replace("b", "m")) not in (
        list("dmy"),
        list("my"),
    ):
        raise ValueError(
            'must be a format like "%d/%m/%Y", of a year (%Y or %y), a month (%m or %b) and a day '
            "(%d), with - / . , or a space between them"
        )
    pattern = "".join(_FIELDS[token[1]] if token[0] == "%" else _SEPARATOR for token in tokens)
    if len(tokens) == len(fields):
        # With no separator, 2024111 could be either of two days.
        pattern = pattern.replace("{1,2}", "{2}")
    return DatePattern(_WEEKDAY + pattern + _TIME, fields + "HMSpzhn")


def _checked(written: str) -> str:
    date_pattern(written)
    return written


DateFormat = Annotated[Name, AfterValidator(_checked)]
