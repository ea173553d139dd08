"""Writes an ε for people to read, rounded in the safe direction."""

import math


def epsilon(value: float) -> str:
    """Rounded up, since a figure rounded down would claim more privacy than there is."""
    return "∞" if math.isinf(value) else f"{math.ceil(value * 1000 - 1e-9) / 1000:.3f}"


def lower_bound(value: float) -> str:
    """Rounded down, since no more than that was proved."""
    return f"{math.floor(value * 1000) / 1000:.3f}"
