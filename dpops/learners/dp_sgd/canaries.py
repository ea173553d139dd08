"""Canaries: dummy people who are trained with the real ones but never affect the model.

A canary's gradient is a spike in a coordinate of its own, outside the model's weights. It is
sampled, clipped and noised by the same code as everyone else's, and a fair coin decides whether the
canary takes part at all.
"""

import numpy as np
from numpy.typing import NDArray

from dpops.audit.canaries import CANARIES
from dpops.learners.dp_sgd.distributed import WorkerGroup
from dpops.noise.generator import Generator


class Canaries:
    """The canaries of one run: which are included, and the sum of each one's noised coordinate."""

    def __init__(self, included: NDArray[np.bool_], here: NDArray[np.bool_]) -> None:
        self.included, present = included, np.flatnonzero(here)
        # The owner of each canary row. Some have several, which must not raise their scores.
        self.person_index = np.repeat(present, 1 + 2 * (present % 2))
        self.scores = np.zeros(len(included))
        self.steps = 0

    @classmethod
    def among(cls, workers: WorkerGroup) -> "Canaries":
        included = workers.broadcast(Generator().uniform(CANARIES) < 0.5).astype(bool)
        # Assigned in pairs, so that every worker has canaries with one row and with several.
        return cls(included, included & workers.owns(np.arange(CANARIES) // 2))

    def observe(self, released: NDArray[np.float32]) -> None:
        self.scores += released
        self.steps += 1
