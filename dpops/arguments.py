"""Checks of the numbers and names that callers pass. Each is written so that NaN fails it."""

import os
import re
from numbers import Integral, Real

from dpops.errors import InputError

# pathlib shortens s3://bucket to s3:/bucket, and fsspec chains schemes with "::".
_ADDRESS = re.compile(r"\s*([A-Za-z][\w+.:-]+):/")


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


def local_path(value: str | os.PathLike[str], what: str) -> str:
    """The path as text, unless it is an address such as s3://bucket/models."""
    path = os.fspath(value)
    if address := _ADDRESS.match(path):
        # The rest is not repeated, as it may hold a password.
        raise InputError(
            f"{what} is an address ({address[1]}://), and dpops takes only local paths there.\n"
            "  Mount that store, and give the mounted path. Nothing was spent."
        )
    return path
