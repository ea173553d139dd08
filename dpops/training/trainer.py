"""The DP-SGD loop. Sampling rate, noise and steps all come from the charged mechanism."""

from collections.abc import Callable

import numpy as np

from dpops.accounting.mechanisms import DpSgd
from dpops.noise.generator import Generator
from dpops.noise.sampler import People, poisson_sample
from dpops.training.step import Batch, Step

# Told the steps done and the steps in all; never a loss or a batch's size.
Progress = Callable[[int, int], None]
_MOST_SNAPSHOTS = 64


def train(
    step: Step,
    rows: Batch,
    people: People,
    mechanism: DpSgd,
    *,
    public_people: float,
    average: bool,
    progress: Progress | None = None,
) -> None:
    """Train the step's model in place. `public_people` must be declared or noised, never counted.

    With `average`, the model ends as the mean of its weights over the second half of the steps,
    which cancels much of the noise at no cost in privacy.
    """
    generator = Generator()
    divisor = mechanism.sampling_rate * public_people
    stride = max(1, mechanism.steps // (2 * _MOST_SNAPSHOTS))
    snapshots = range(mechanism.steps, mechanism.steps // 2, -stride) if average else range(0)
    means = [np.zeros(variable.shape, np.float32) for variable in step.variables]
    for done in range(1, mechanism.steps + 1):
        chosen = poisson_sample(generator, len(people), mechanism.sampling_rate)
        batch = rows[people.one_row_each(generator, chosen)]
        step.update(step.gradient(batch, mechanism.noise_multiplier, divisor))
        if done in snapshots:
            for mean, variable in zip(means, step.variables, strict=True):
                mean += variable.numpy() / len(snapshots)
        if progress:
            progress(done, mechanism.steps)
    if average:
        for mean, variable in zip(means, step.variables, strict=True):
            variable.assign(mean)
