"""The checks with which a frozen mechanism settles its fields as plain Python values."""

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
    """Text such as "no" is true to Python, and must not pass for a statement of fact."""
    value = getattr(mechanism, name)
    if not isinstance(value, bool):
        raise InputError(f"{name} must be True or False.")
    return value


def roster(mechanism: object, what: str) -> None:
    """Over a public roster, removing a person is replacing their input by the default one."""
    if not flag(mechanism, "roster"):
        raise InputError(
            f"{what} hides what a person's data is, but not that they took part, and a budget "
            "promises both. It counts only over a public roster on which absent people send a "
            "default report, randomised like any other. If that is how it is collected, say so "
            "with roster=True (--roster)."
        )


def times(count: int) -> str:
    return f", {count:,} releases" if count > 1 else ""
