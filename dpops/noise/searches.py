"""Runs the mechanisms that choose something, as often as a charge paid for."""

from collections.abc import Callable, Mapping

import numpy as np
from scipy.special import ndtri

from dpops.accounting.mechanisms.searches import Selection, ThresholdedHistogram
from dpops.noise.generator import Generator
from dpops.noise.histogram import Floats


class SelectionQuota:
    """Makes choices by the exponential mechanism."""

    def __init__(self, mechanism: Selection) -> None:
        self.noise, self.left = mechanism.noise_multiplier, mechanism.count
        self._generator = Generator()

    def choose(self, scores: Floats, eligible: Callable[[int], bool]) -> int:
        """Return the index of the eligible candidate whose noised score is highest.

        Args:
            scores: One for each candidate of a public list. A person must move none by more than 1.
            eligible: Says whether a candidate may be chosen, from public or noised figures alone.
                It must be true of one or more.
        """
        if self.left < 1:
            raise RuntimeError("Cannot make a choice beyond those charged for.")
        self.left -= 1
        gumbel = -np.log(-np.log(self._generator.uniform(len(scores))))
        ranked: list[int] = np.argsort(-scores - self.noise * gumbel).tolist()
        return next(filter(eligible, ranked))


class ThresholdQuota:
    """Finds the values that many people share.

    Attributes:
        threshold: The noised count above which a value is shown.
    """

    def __init__(self, mechanism: ThresholdedHistogram) -> None:
        self.noise, self.left = mechanism.noise_multiplier, mechanism.count
        self.threshold = threshold_of(mechanism)
        self._generator = Generator()

    def common_values(self, people: Mapping[str, int]) -> list[str]:
        """Return the values whose noised count passes the threshold, the highest count first.

        Args:
            people: How many people have each value. A person must count for one value at most.
        """
        if self.left < 1:
            raise RuntimeError("Cannot make a histogram beyond those charged for.")
        self.left -= 1
        # A value that nobody here has may be known from other people's rows, so it takes no part.
        held = [value for value, count in people.items() if count > 0]
        noise = self.noise * self._generator.normal(len(held)).astype(np.float64)
        noised = np.array([people[value] for value in held], np.float64) + noise
        passed = np.flatnonzero(noised > self.threshold)
        return [
            value for _, value in sorted(((noised[at], held[at]) for at in passed), reverse=True)
        ]


def threshold_of(mechanism: ThresholdedHistogram) -> float:
    """The threshold that a count of 1 passes with a chance of one histogram's part of δ."""
    return 1 - mechanism.noise_multiplier * float(ndtri(mechanism.delta / mechanism.count))
