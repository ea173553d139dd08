"""Validators for the fields of mechanisms, which are frozen dataclasses.

The numeric ones also replace the field's value with a plain Python float or int.
"""

from dpops import arguments
from dpops.errors import InputError

MIN_NOISE, MAX_NOISE = 1e-3, 1e9
MAX_REPEATS = 10_000_000


def number(mechanism: object, name: str, low: float, high: float) -> None:
    object.__setattr__(mechanism, name, arguments.number(name, getattr(mechanism, name), low, high))


def noise(mechanism: object, name: str = "noise_multiplier") -> None:
    number(mechanism, name, MIN_NOISE, MAX_NOISE)


def whole(mechanism: object, name: str, low: int = 1, high: int = MAX_REPEATS) -> None:
    value = arguments.whole_number(name, getattr(mechanism, name), low, high)
    object.__setattr__(mechanism, name, value)


def flag(mechanism: object, name: str) -> bool:
    """Return a field that must be a bool. A string is refused, since "no" would count as true."""
    value = getattr(mechanism, name)
    if not isinstance(value, bool):
        raise InputError(f"{name} must be True or False.")
    return value


def roster(mechanism: object, what: str) -> None:
    """Require `roster=True` of a mechanism whose guarantee is for replacing one person's input.

    Budgets cover adding or removing a person. The two are the same only over a public roster (a
    list of participants) on which an absent person's input is replaced by a default.
    """
    if not flag(mechanism, "roster"):
        raise InputError(
            f"{what} hides what a person's data is, but not that they took part, and a budget "
            "promises both. It counts only over a public roster on which absent people send a "
            "default report, randomised like any other. If that is how it is collected, say so "
            "with roster=True (--roster)."
        )


def times(count: int) -> str:
    """Return a suffix such as ", 3 releases" for a description, or "" for one release."""
    return f", {count:,} releases" if count > 1 else ""
