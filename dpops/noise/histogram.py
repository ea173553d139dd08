"""The noised histogram: the only way in which a figure other than a model leaves the data."""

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
    """Counts with Gaussian noise, left negative where they fall so that sums stay unbiased."""

    counts: Floats
    noise: float

    @property
    def total(self) -> float:
        return float(self.counts.sum())

    def above(self, deviations: float) -> Floats:
        """The counts, with zero for those that noise alone could well have made."""
        return np.where(self.counts > deviations * self.noise, self.counts, 0.0)


class HistogramQuota:
    """The histograms that one charged mechanism pays for, and not one more."""

    def __init__(self, mechanism: Gaussian) -> None:
        self.noise = mechanism.noise_multiplier
        self.left = mechanism.count
        self._generator = Generator()

    def histogram(self, cells: NDArray[np.int64], size: int) -> Histogram:
        """Count `cells`, which holds at most one entry for each person, from 0 to `size` - 1."""
        if self.left < 1:
            raise RuntimeError("A histogram was asked for beyond those charged.")
        self.left -= 1
        exact = np.bincount(np.clip(cells, 0, size - 1), minlength=size)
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
