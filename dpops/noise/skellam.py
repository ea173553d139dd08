"""Turns a site's exact sum into noised integers, and the sum of all sites' back into numbers."""

import math

import numpy as np
from numpy.typing import NDArray

from dpops.accounting.mechanisms.sites import MOST_NOISE, DistributedSkellam
from dpops.noise.generator import Generator
from dpops.noise.histogram import Floats

Integers = NDArray[np.int64]

# No site's integer is larger. Half is for the sum of up to 2**24 people, and half for the noise.
LARGEST = 2**45
# Below this mean, the series in `_log_ratio` would need more terms.
_LEAST_MEAN = 1e8
# The staircase that `poisson_deviations` proposes from is this high at the mode.
_HEIGHT = 1.25


def contribution(exact: Floats, mechanism: DistributedSkellam) -> Integers:
    """One site's noised part of a secure sum. A person must move `exact` by at most 1."""
    deviation = mechanism.site_noise * mechanism.scale
    if deviation > MOST_NOISE:
        raise RuntimeError("This much noise would overflow a secure sum.")
    mean, generator = max(math.ceil(deviation**2 / 2), _LEAST_MEAN), Generator()
    first, second = np.split(poisson_deviations(generator, mean, 2 * len(exact)), 2)
    return to_integers(exact, mechanism.scale) + first - second


def to_integers(exact: Floats, scale: int) -> Integers:
    """Round a sum so that a person moves it by at most `scale`, rounding included."""
    stretched = np.nan_to_num(exact) * _gain(len(exact), scale)
    return np.asarray(np.rint(np.clip(stretched, -LARGEST // 2, LARGEST // 2)), np.int64)


def from_integers(total: Integers, scale: int) -> Floats:
    return total / _gain(len(total), scale)


def _gain(size: int, scale: int) -> float:
    """Rounding can add 1 to the change in each coordinate, and so √size to its L2 norm."""
    return scale - math.sqrt(size) - 1


def poisson_deviations(generator: Generator, mean: float, count: int) -> Integers:
    """Draw Poisson values of a large, whole mean, and return how far each is from that mean.

    It rejects from a staircase that halves in height at each step of a standard deviation or more.
    A Poisson's probability falls faster: after j such steps it is about exp(−j²/2) of its peak,
    which is at most 1.22 times 2^−j.
    """
    width, found = 2 ** math.ceil(math.log2(mean) / 2), np.empty(0, np.int64)
    while len(found) < count:
        draws = 3 * (count - len(found)) + 16
        steps, bits = np.floor(-np.log2(generator.uniform(draws))), generator.words(draws)
        within = ((bits >> np.uint64(1)) % np.uint64(width)).astype(np.int64)
        size = steps.astype(np.int64) * width + within
        deviations = np.where(bits & np.uint64(1), size, -size - 1)
        heights = np.log(_HEIGHT * generator.uniform(draws)) - steps * math.log(2)
        found = np.append(found, deviations[heights < _log_ratio(deviations, mean)])
    return found[:count]


def _log_ratio(deviations: Integers, mean: float) -> Floats:
    """The logarithm of P(mean + deviation) / P(mean), by Stirling's series.

    Differences of log-gamma values would lose every digit at such a mean.
    """
    mean = float(mean)
    u = deviations / mean
    entropy = u**2 * np.polyval([1 / 56, -1 / 42, 1 / 30, -1 / 20, 1 / 12, -1 / 6, 1 / 2], u)
    return np.asarray(-mean * entropy - np.log1p(u) / 2 + u / (12 * mean * (1 + u)))
