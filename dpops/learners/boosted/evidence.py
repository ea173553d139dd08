"""What the noised sums have said so far about one term of the model."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dpops.noise.histogram import Floats

# How many standard deviations of a test's statistic show that the data has shifted.
_SHIFTED = 6.0
# A term with more cells than this is taken to have mostly empty ones.
_MANY_CELLS = 100


@dataclass(frozen=True)
class Evidence:
    """Weighted means of noised sums, with a line for each cell and a column for each output.

    All are divided by the noised number of people, so cycles of different sizes can be averaged.

    Attributes:
        gradient: The weighted residuals, at the term's present values.
        curvature: How fast the gradient falls as those values rise.
        variance: The variance of the noise in each entry of `gradient`.
        curvature_variance: The same for `curvature`.
        weight: What it counts for in a mean with other evidence.
    """

    gradient: Floats
    curvature: Floats
    variance: float
    curvature_variance: float
    weight: float = 1.0

    def __add__(self, other: "Evidence") -> "Evidence":
        own = self.weight / (total := self.weight + other.weight)
        its = 1 - own
        return Evidence(
            own * self.gradient + its * other.gradient,
            own * self.curvature + its * other.curvature,
            own**2 * self.variance + its**2 * other.variance,
            own**2 * self.curvature_variance + its**2 * other.curvature_variance,
            total,
        )

    def weighing(self, weight: float) -> "Evidence":
        return replace(self, weight=weight)

    def moved(self, change: Floats) -> "Evidence":
        """The same evidence, after the term's values have changed."""
        return replace(self, gradient=self.gradient - self.curvature * change)

    @cached_property
    def usable_curvature(self) -> Floats:
        """The curvature, or zero in the cells that are probably empty."""
        cells = len(self.curvature)
        least = np.sqrt(self.curvature_variance * 2 * np.log(cells)) * (cells > _MANY_CELLS)
        return np.where(self.curvature > least, self.curvature, 0.0)

    @cached_property
    def shares(self) -> Floats:
        """Roughly the share of the people who are in each cell."""
        mass = self.usable_curvature.sum(axis=1)
        return mass / mass.sum() if mass.any() else np.full(len(mass), 1 / len(mass))


def with_past(now: Evidence, past: Evidence, sampling: float) -> tuple[Evidence, float]:
    """Average this cycle's evidence with earlier cycles', which counts for less if they disagree.

    Args:
        sampling: The variance of a gradient between samples of people, for each unit of curvature.

    Returns:
        The mean, and roughly how far the term's true values have moved, or 0 if that is in doubt.
    """
    now = now.weighing(1 / now.variance)
    curvature = (mean := now + past).usable_curvature
    if not curvature.any():
        return mean, 0.0
    expected = now.variance + past.variance + 2 * sampling * curvature
    # A chi-squared test, in which a cell counts for as much as a shift could show in it.
    shares = (signal := curvature**2 / expected) / signal.sum()
    excess = float(np.sum(shares * (now.gradient - past.gradient) ** 2 / expected)) - 1
    if excess < _SHIFTED * np.sqrt(2 * np.sum(shares**2)):
        return mean, 0.0
    drift = excess * float(np.sum(shares * expected))
    weight = past.weight * past.variance / (past.variance + drift)
    return now + past.weighing(weight), float(np.sqrt(drift / np.sum(shares * curvature**2)))
