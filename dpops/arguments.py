"""Validation of the numbers, names and paths that callers pass. NaN fails every check."""

import os
import re
from numbers import Integral, Real

from dpops.errors import InputError

# pathlib shortens s3://bucket to s3:/bucket, and fsspec chains schemes with "::".
_URL_SCHEME = re.compile(r"\s*([A-Za-z][\w+.:-]+):/")


def number(name: str, value: object, low: float, high: float) -> float:
    """Return the value as a float, or raise `InputError` if it is not a number within bounds."""
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        raise InputError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}.")
    return float(value)


def whole_number(name: str, value: object, low: int, high: int) -> int:
    """Return the value as an int, or raise `InputError` if it is not an integer within bounds."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise InputError(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}.")
    return int(value)


def text(name: str, value: object, longest: int = 250) -> str:
    """Return the value stripped, or raise `InputError` if it is empty, too long or has a NUL."""
    if not isinstance(value, str) or not 0 < len(value.strip()) <= longest or "\0" in value:
        raise InputError(f"{name} must be text of 1 to {longest:,} characters.")
    return value.strip()


def is_address(value: str | os.PathLike[str]) -> bool:
    """Whether this is a URL such as s3://bucket/models, and not a local path."""
    return bool(_URL_SCHEME.match(os.fspath(value)))


def local_path(value: str | os.PathLike[str], what: str) -> str:
    """Return the path as a string, or raise `InputError` for a URL such as s3://bucket/models."""
    path = os.fspath(value)
    if address := _URL_SCHEME.match(path):
        # Show only the scheme: the rest may contain a password.
        raise InputError(
            f"{what} is an address ({address[1]}://), and dpops takes only local paths there.\n"
            "  Mount that store, and give the mounted path. Nothing was spent."
        )
    return path
