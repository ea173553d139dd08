"""The noised sums behind boosting and marginals, with the canaries that travel in them.

A canary is a dummy person with a spike in a coordinate of their own, outside the model's cells. It
is clipped and noised by the same call as everyone else, and a fair coin decides if it takes part.
"""

from collections.abc import Iterable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from dpops.accounting.mechanisms import DpSgd, Gaussian
from dpops.accounting.rdp import price
from dpops.audit.canaries import CANARIES, SPIKE, one_run_test, score_checks
from dpops.ledger.stored_results import TrainingAudit
from dpops.noise.histogram import Floats, HistogramQuota


class Sums(Protocol):
    """Sums the rows' vectors by cell, with noise of standard deviation `noise`, `left` times."""

    noise: float

    @property
    def left(self) -> int: ...

    def by_cell(self, cells: NDArray[np.integer[Any]], vectors: Floats, size: int) -> Floats: ...


class NoisedSums:
    """`Sums` of people's rows, under a charge.

    Attributes:
        released: Every sum that was made, without the canaries' coordinates.
        included: Which canaries take part.
        scores: The sum of each canary's noised coordinate.
    """

    def __init__(self, quota: HistogramQuota, person_index: NDArray[np.int64]) -> None:
        self._quota, self.noise = quota, quota.noise
        self.released: list[Floats] = []
        self.included, here = quota.draw_canaries(CANARIES)
        self.scores, present = np.zeros(len(here)), np.flatnonzero(here)
        # Some canaries have several rows, which must not raise their scores.
        self._canaries = np.repeat(present, 1 + 2 * (present % 8 == 0))
        people = np.unique(person_index, return_inverse=True)[1]
        self._people = np.concatenate([self._canaries, len(here) + people])

    @property
    def left(self) -> int:
        return self._quota.left

    def by_cell(self, cells: NDArray[np.integer[Any]], vectors: Floats, size: int) -> Floats:
        width = vectors.shape[1]
        line, column = np.divmod(self._canaries, width)
        spikes = SPIKE * np.eye(width).take(column, axis=1)
        found = self._quota.binned_sums(
            self._people,
            np.concatenate([size + line, np.minimum(cells, size - 1)]),
            np.concatenate([spikes, vectors.T], axis=1).T,
            size + -(-len(self.scores) // width),
        )
        self.scores += found[size:].ravel()[: len(self.scores)]
        self.released.append(found[:size].copy())
        return found[:size]

    def canary_audit(self, charged: Gaussian) -> TrainingAudit:
        """Test the canaries' scores against the mechanism that was charged for these sums."""
        included = self.included.astype(int)
        test, of_test = one_run_test(self.scores, included, price(charged))
        # Everyone is in every sum, so the scores are those of DP-SGD that samples everyone.
        steps = DpSgd(
            sampling_rate=1, noise_multiplier=charged.noise_multiplier, steps=charged.count
        )
        checks = [of_test, *score_checks(self.scores, included, steps)]
        return TrainingAudit(canary_test=test, canaries=checks)


class RecordedSums:
    """`Sums` that ignore the rows, and repeat what an earlier run released."""

    def __init__(self, released: Iterable[Floats], noise: float) -> None:
        self._waiting, self.noise = list(released)[::-1], noise

    @property
    def left(self) -> int:
        return len(self._waiting)

    def by_cell(self, cells: NDArray[np.integer[Any]], vectors: Floats, size: int) -> Floats:
        return np.resize(self._waiting.pop(), (size, vectors.shape[1]))
