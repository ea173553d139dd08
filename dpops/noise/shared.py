"""Noise for code that runs at every site at once, so that each of its sums is of all their rows.

The coordinator runs the same code on no rows. Everyone gets the same totals, and so makes the same
choices and asks for the same sums.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from dpops.accounting.mechanisms import Gaussian
from dpops.accounting.mechanisms.sites import DistributedSkellam
from dpops.noise.charged import ChargedNoise
from dpops.noise.histogram import Floats, HistogramQuota, divide

# Each canary adds a coordinate to every sum that a site sends.
SHARED_CANARIES = 4_000


class Summing(Protocol):
    """One party's end of a stage's secure sums.

    Attributes:
        seed: Is the same for every party.
        place: The site's number among the sites. The coordinator has none.
        instalment: The most that a site pays for at a time, as a sum of 1 / noise multiplier².
    """

    seed: int
    place: int | None
    instalment: float

    def total(self, name: str, coming: DistributedSkellam, exact: Floats) -> Floats:
        """Make the first of the `coming` sums of this name, with `exact` as this party's part."""


class SharedQuota(HistogramQuota):
    """A `HistogramQuota` whose results are totals over the sites."""

    def __init__(self, name: str, mechanism: DistributedSkellam, summing: Summing) -> None:
        super().__init__(Gaussian(noise_multiplier=mechanism.total_noise, count=mechanism.count))
        self._name, self._mechanism, self._summing = name, mechanism, summing

    def sum_of_clipped(self, exact: Floats) -> Floats:
        """Total a sum in which the caller has clipped each person's vector to L2 norm 1."""
        return self._noised(exact)

    def mean_distance(self, histograms: Iterable[tuple[NDArray[np.int64], Floats]]) -> float:
        raise RuntimeError("A distance is no sum over people, so sites cannot share it.")

    def draw_canaries(self, most: int) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Deal the canaries out to the sites, so that they go through each site's own clipping."""
        count = min(most, SHARED_CANARIES)
        included = np.random.default_rng(self._summing.seed).random(count) < 0.5
        # In runs, so that every site has canaries with one row and with several.
        holders = np.arange(count) // 8 % self._mechanism.sites
        return included, included & (holders == self._summing.place)

    def _with_noise(self, exact: Floats) -> Floats:
        """A sum that costs more than an instalment is the mean of several noisier ones."""
        noise = self._mechanism.noise_multiplier
        parts = max(1, math.ceil(noise**-2 / self._summing.instalment))
        each = replace(self._mechanism, noise_multiplier=noise * math.sqrt(parts))
        totals = [
            self._summing.total(self._name, replace(each, count=self.left * parts + n), exact)
            for n in range(parts, 0, -1)
        ]
        return np.asarray(np.mean(totals, axis=0))


class SharedNoise(ChargedNoise):
    """A `ChargedNoise` of secure sums. It gives out no mechanism for a caller to run alone."""

    def __init__(
        self, mechanisms: Mapping[str, DistributedSkellam], summing: Summing, prefix: str = ""
    ) -> None:
        super().__init__(mechanisms)
        self._summing, self._prefix, self.public_seed = summing, prefix, summing.seed

    def histograms(self, name: str) -> SharedQuota:
        quota = super().histograms(name)
        assert isinstance(quota, SharedQuota)
        return quota

    def divided(self, name: str, parts: Mapping[str, tuple[float, int]]) -> "SharedNoise":
        whole = self.take(name, DistributedSkellam)
        split = divide(Gaussian(noise_multiplier=whole.noise_multiplier, count=whole.count), parts)
        mechanisms = {part: replace(whole, **vars(own)) for part, own in split.items()}
        return SharedNoise(mechanisms, self._summing, f"{name} ")

    def _new_quota(self, name: str) -> SharedQuota:
        return SharedQuota(self._prefix + name, self.take(name, DistributedSkellam), self._summing)
