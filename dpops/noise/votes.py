"""Labels rows by the noised votes of teachers: GNMax (Papernot and others, 2018)."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpops.accounting.mechanisms.training import Pate
from dpops.noise.generator import Generator
from dpops.noise.histogram import Floats

_SPARE_COUNTS = 20_000


class VoteQuota:
    """Answers as many queries as one charged `Pate` pays for.

    Attributes:
        spare: Counts that nobody voted for, noised along with the last real ones, for an audit.
    """

    def __init__(self, mechanism: Pate) -> None:
        self.noise, self.left = mechanism.noise_sd, mechanism.queries
        self.spare: Floats = np.empty(0)

    def labels(
        self, ballots: Iterable[NDArray[Any]], queries: int, classes: int
    ) -> NDArray[np.int64]:
        """Return the class with the most votes after noise, for each query.

        Args:
            ballots: Each teacher's class for each query. A person must affect one teacher at most.
        """
        if self.left < queries:
            raise RuntimeError("Cannot answer a query beyond those charged for.")
        self.left -= queries
        counts = np.append(tally(ballots, queries, classes), np.zeros(_SPARE_COUNTS))
        counts += self.noise * Generator().normal(len(counts)).astype(np.float64)
        real, self.spare = np.split(counts, [queries * classes])
        return np.asarray(real.reshape(queries, classes).argmax(axis=1))


def tally(ballots: Iterable[NDArray[Any]], queries: int, classes: int) -> Floats:
    """The exact votes, which must never be stored or shown. Anything but a class is no vote."""
    counts = np.zeros((queries, classes))
    for ballot in ballots:
        if ballot.shape == (queries,):
            counts += ballot[:, None] == np.arange(classes)
    return counts
