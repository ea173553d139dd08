"""Histograms with Gaussian noise. Every statistic released from the data is made from these."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dpops.accounting.mechanisms import Gaussian
from dpops.noise.generator import Generator

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Histogram:
    """Counts with Gaussian noise of standard deviation `noise`.

    Negative counts are not clamped to zero, so that sums stay unbiased.
    """

    counts: Floats
    noise: float

    @property
    def total(self) -> float:
        return float(self.counts.sum())

    def above(self, deviations: float) -> Floats:
        """Return the counts, zeroing those not above this many standard deviations of the noise."""
        return np.where(self.counts > deviations * self.noise, self.counts, 0.0)


class HistogramQuota:
    """Makes noised histograms, up to the number that one charged Gaussian pays for."""

    def __init__(self, mechanism: Gaussian) -> None:
        self.noise = mechanism.noise_multiplier
        self.left = mechanism.count
        self._generator = Generator()

    def histogram(self, bins: NDArray[np.int64], size: int) -> Histogram:
        """Return a noised histogram with `size` bins, and use up one of the quota.

        `bins` holds bin indices from 0 to `size` - 1, and must have at most one for each person.
        """
        if self.left < 1:
            raise RuntimeError("Cannot make a histogram beyond those charged for.")
        self.left -= 1
        exact = np.bincount(np.clip(bins, 0, size - 1), minlength=size)
        noise = self.noise * self._generator.normal(size).astype(np.float64)
        return Histogram(exact + noise, self.noise)


def divide(whole: Gaussian, parts: Mapping[str, tuple[float, int]]) -> dict[str, Gaussian]:
    """Split a Gaussian into named parts, each given as a weight and a number of histograms.

    A Gaussian's cost is count / noise², at every order, so the parts cost what the whole does.
    """
    precision = whole.count / whole.noise_multiplier**2 / sum(w for w, _ in parts.values())
    return {
        name: Gaussian(noise_multiplier=math.sqrt(count / (weight * precision)), count=count)
        for name, (weight, count) in parts.items()
    }
