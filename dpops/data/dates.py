"""Reads dates, and takes their parts and differences, with `Operations` alone.

A date is the number of seconds since 1970 began. One with an offset is converted to UTC, since
Parquet keeps no other zone. The calendar arithmetic is Howard Hinnant's, whose years begin in March
so that a leap day comes last.
"""

import math

from dpops.data.operations import Numbers, Operations, Texts
from dpops.project.date_formats import ISO, MONTHS, date_pattern

_DAY = 86_400
_SECONDS = {"second": 1, "minute": 60, "hour": 3_600, "day": _DAY}
_MONTHS_IN = {"month": 1, "quarter": 3, "year": 12}
# The days from the first of March of the year 0 until 1970, and the days in 400 years.
_EPOCH, _ERA = 719_468, 146_097
# As in POSIX, a year of two digits lies between 1969 and 2068.
_PIVOT = 69


def read_dates(ops: Operations, text: Texts, written: str) -> Numbers:
    """Read trimmed text in this format or else as year-month-day. Anything else is missing."""
    found = _read(ops, text, written)
    if date_pattern(written) == date_pattern(ISO):
        return found
    return ops.where(found == found, found, _read(ops, text, ISO))


def _read(ops: Operations, text: Texts, written: str) -> Numbers:
    pattern, letters = date_pattern(written)
    groups = dict(zip(letters, ops.groups(text, pattern), strict=True))

    def number(letter: str, otherwise: float = math.nan) -> Numbers:
        found = ops.to_number(groups[letter]) if letter in groups else ops.constant(math.nan)
        return ops.where(found == found, found, ops.constant(otherwise))

    year = number("Y") if "Y" in groups else (number("y") - _PIVOT) % 100 + 1900 + _PIVOT
    month = number("m") if "m" in groups else ops.position(groups["b"], MONTHS) + 1
    day, hour, minute, second = number("d", 1), number("H", 0), number("M", 0), number("S", 0)
    half = ops.position(groups["p"], ("a", "p"))
    valid = (month >= 1) & (month <= 12) & (day >= 1) & (year >= 1)
    valid &= (hour < 24) & (minute < 60) & (second <= 60) & ((half == 2) | (hour <= 12))
    days = _first_of(year, month) + day - 1
    valid &= days < _first_of(year, month + 1)
    hour = ops.where(half < 2, hour % 12 + 12 * half, hour)
    seconds = days * _DAY + hour * 3_600 + minute * 60 + second
    offset = number("h", 0) * 3_600 + number("n", 0) * 60
    seconds += ops.where(ops.position(groups["z"], ("-",)) == 0, offset, -offset)
    return ops.where(valid, seconds, ops.constant(math.nan))


def _first_of(year: Numbers, month: Numbers | int) -> Numbers:
    """The days from 1970 until the first of a month. Month 13 is the next January."""
    year, since_march = year + (month - 3) // 12, (month - 3) % 12
    leap_days = year // 4 - year // 100 + year // 400
    return 365 * year + leap_days + (153 * since_march + 2) // 5 - _EPOCH


def _year_and_month(days: Numbers) -> tuple[Numbers, Numbers]:
    era, day = (days + _EPOCH) // _ERA, (days + _EPOCH) % _ERA
    year = (day - day // 1_460 + day // 36_524 - day // (_ERA - 1)) // 365
    since_march = (5 * (day - 365 * year - year // 4 + year // 100) + 2) // 153
    return 400 * era + year + (since_march + 2) // 12, (since_march + 2) % 12 + 1


def date_part(part: str, seconds: Numbers) -> Numbers:
    """One of `DATE_PARTS`. Sunday is 0 as `dayofweek`, and 7 as `isodow`."""
    days = seconds // _DAY
    if part in ("hour", "minute", "second"):
        return seconds // _SECONDS[part] % (24 if part == "hour" else 60)
    if part in ("dayofweek", "isodow"):
        return (days + 4) % 7 if part == "dayofweek" else (days + 3) % 7 + 1
    year, month = _year_and_month(days)
    if part in ("day", "dayofyear"):
        return days - _first_of(year, month if part == "day" else 1) + 1
    return year if part == "year" else (month - 1) // _MONTHS_IN[part] + 1


def date_diff(ops: Operations, unit: str, start: Numbers, end: Numbers) -> Numbers:
    """How many of a unit's boundaries lie between two dates. Weeks are whole sevens of days."""
    if unit == "week":
        days = date_diff(ops, "day", start, end)
        return ops.where(days < 0, -(-days // 7), days // 7)

    def count(seconds: Numbers) -> Numbers:
        if unit in _SECONDS:
            return seconds // _SECONDS[unit]
        year, month = _year_and_month(seconds // _DAY)
        return (12 * year + month - 1) // _MONTHS_IN[unit]

    return count(end) - count(start)
