"""Trains a network across sites, where every step is one secure sum over all the people."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dpops.audit.canaries import CANARIES
from dpops.errors import InputError
from dpops.learners.dp_sgd.canaries import Canaries
from dpops.learners.dp_sgd.step import Batch, Step
from dpops.learners.dp_sgd.trainer import Trainer
from dpops.noise.sampler import Indices
from dpops.noise.shared import SHARED_CANARIES, SharedQuota

# Every site keeps each step's total until the cycle ends.
MAX_WEIGHTS_TIMES_STEPS = 10_000_000


@dataclass(frozen=True)
class SharedTrainer(Trainer):
    """A `Trainer` that clips here, and leaves the noise to the secure sum."""

    quota: SharedQuota

    def new_canaries(self) -> Canaries:
        return Canaries(*self.quota.draw_canaries(CANARIES))

    def gradient(self, batch: Batch, canaries: Indices | None = None) -> NDArray[np.float32]:
        if canaries is None:  # Only the direct checks, on dummy rows, go without canaries.
            return super().gradient(batch)
        size, clip_norm = self.step.size + len(self.new_canaries().scores), self.step.clip_norm
        exact = self.step.gradient(batch, 0, clip_norm, canaries)[:size].astype(np.float64)
        return (self.quota.sum_of_clipped(exact) * clip_norm / self.divisor).astype(np.float32)


def check_size(step: Step, steps: int) -> None:
    if max(step.size, SHARED_CANARIES) * steps > MAX_WEIGHTS_TIMES_STEPS:
        raise InputError(
            f"Across sites, a network's weights times its steps are at most "
            f"{MAX_WEIGHTS_TIMES_STEPS:,}, and its steps at most "
            f"{MAX_WEIGHTS_TIMES_STEPS // SHARED_CANARIES:,}. This one has {step.size:,} weights "
            f"and {steps:,} steps."
            "\n  Use fewer steps or smaller layers. Nothing was spent."
        )


def start_alike(step: Step, seed: int) -> None:
    """Draw the random starting weights again, in the same way at every site (Glorot's rule)."""
    random = np.random.default_rng(seed)
    for variable in step.variables:
        if np.any(variable.numpy()):
            bound = (6 / sum(variable.shape)) ** 0.5
            variable.assign(random.uniform(-bound, bound, variable.shape).astype(np.float32))
