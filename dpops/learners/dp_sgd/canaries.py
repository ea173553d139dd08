"""Dummy people who train beside the real ones without touching the model.

A canary's gradient is a spike in a coordinate of its own, outside the model's weights. It is
sampled, clipped and noised by the same code as everyone else, and a fair coin decides whether it
takes part at all.
"""

import numpy as np
from numpy.typing import NDArray

from dpops.learners.dp_sgd.distributed import WorkerGroup
from dpops.noise.generator import Generator

CANARIES = 20_000
# As a multiple of the clip norm, so that a canary stands out unless it is clipped.
SPIKE = 10.0


class Canaries:
    def __init__(self, workers: WorkerGroup) -> None:
        self.included = workers.broadcast(Generator().uniform(CANARIES) < 0.5).astype(bool)
        # In pairs, so that every worker has canaries of both kinds.
        present = np.flatnonzero(self.included & workers.owns(np.arange(CANARIES) // 2))
        # The owner of each canary row. Some have several, which must not make them louder.
        self.person_index = np.repeat(present, 1 + 2 * (present % 2))
        self.scores = np.zeros(CANARIES)
        self.steps = 0

    def observe(self, released: NDArray[np.float32]) -> None:
        self.scores += released
        self.steps += 1
