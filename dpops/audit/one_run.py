"""A lower bound on ε from guesses about canaries (Steinke, Nasr and Jagielski, 2023)."""

import numpy as np
from scipy.special import bdtrc, expit


def p_value(canaries: int, guesses: int, right: int, epsilon: float, delta: float) -> float:
    """Bound the probability that an (ε, δ)-DP run allows at least `right` right guesses."""
    at_least = bdtrc(np.arange(right, -1, -1) - 1, guesses, expit(epsilon))
    slope = np.max((at_least[1:] - at_least[0]) / np.arange(1, right + 1), initial=0)
    return min(1.0, float(at_least[0] + 2 * canaries * delta * slope))


def lower_bound(canaries: int, guesses: int, right: int, delta: float, level: float) -> float:
    """Return the largest ε that is rejected at significance `level`.

    The number of guesses must be fixed before the scores are seen.
    """
    low, high = 0.0, 16.0
    while high - low > 1e-5:
        middle = (low + high) / 2
        refuted = p_value(canaries, guesses, right, middle, delta) < level
        low, high = (middle, high) if refuted else (low, middle)
    return low
