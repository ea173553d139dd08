"""Opacus's accountants. Only their history is read: the GDP one's own ε can be too low.

The history looks the same whether or not batches were Poisson samples and rows were people.
"""

from collections import Counter
from typing import Any

from dpops import arguments
from dpops.accounting.adapters.runs import together
from dpops.accounting.mechanisms import DpSgd, Mechanism
from dpops.accounting.validation import MAX_REPEATS
from dpops.errors import InputError


def from_accountant(accountant: Any) -> Mechanism:
    if (kind := accountant.mechanism()) not in ("rdp", "prv", "gdp"):
        raise InputError(f"dpops reads Opacus's rdp, prv and gdp accountants, not {kind!r}.")
    runs: Counter[DpSgd] = Counter()
    for noise, rate, steps in accountant.history:
        step = DpSgd(sampling_rate=rate, noise_multiplier=noise, steps=1)
        runs[step] += arguments.whole_number("steps", steps, 0, MAX_REPEATS)
    return together(runs)
