"""Formats ε for display, rounded so that it never overstates what is known."""

import math


def epsilon(value: float) -> str:
    """Format an ε, rounded up, since rounding down would claim more privacy than there is."""
    return "∞" if math.isinf(value) else f"{math.ceil(value * 1000 - 1e-9) / 1000:.3f}"


def lower_bound(value: float) -> str:
    """Format a lower bound on ε, rounded down, since rounding up would overstate it."""
    return f"{math.floor(value * 1000) / 1000:.3f}"
