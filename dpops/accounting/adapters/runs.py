"""Putting together the mechanisms that another library lists."""

from collections import Counter
from dataclasses import replace
from typing import Any

from dpops.accounting.mechanisms import Composed, DpSgd, Mechanism
from dpops.errors import InputError


def together(runs: Counter[Any]) -> Mechanism:
    """One mechanism for single steps or releases, each with the number of times that it ran."""
    parts: list[Mechanism] = [
        replace(one, steps=times) if isinstance(one, DpSgd) else replace(one, count=times)
        for one, times in runs.items()
        if times
    ]
    if not parts:
        raise InputError("This release records no step, so there is nothing to charge.")
    return parts[0] if len(parts) == 1 else Composed(parts=tuple(parts))
