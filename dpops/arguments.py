"""Checks of the numbers and names that callers pass. Each is written so that NaN fails it."""

from numbers import Integral, Real

from dpops.errors import InputError


def number(name: str, value: object, low: float, high: float) -> float:
    """The value as a float, if it lies between the bounds."""
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        raise InputError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}.")
    return float(value)


def whole_number(name: str, value: object, low: int, high: int) -> int:
    """The value as an int, if it is whole and lies between the bounds."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise InputError(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}.")
    return int(value)


def text(name: str, value: object, longest: int = 250) -> str:
    """The value without outer spaces, if it is text that any database can store."""
    if not isinstance(value, str) or not 0 < len(value.strip()) <= longest or "\0" in value:
        raise InputError(f"{name} must be text of 1 to {longest:,} characters.")
    return value.strip()
