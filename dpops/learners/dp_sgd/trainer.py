"""The DP-SGD loop. Sampling rate, noise and steps all come from the charged mechanism."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dpops.accounting.mechanisms import DpSgd
from dpops.learners.dp_sgd.canaries import Canaries
from dpops.learners.dp_sgd.step import Batch, Step
from dpops.learners.saved_model.backend import tf
from dpops.noise.generator import Generator
from dpops.noise.sampler import Indices, People, poisson_sample

# Called with the steps done and the total, never with a loss or a batch's size.
Progress = Callable[[int, int], None]
_MAX_SNAPSHOTS = 64


@dataclass(frozen=True)
class Trainer:
    """Runs the DP-SGD steps of a charged mechanism.

    `public_people` is the number of people. It must be a declared or noised figure, never an exact
    count.
    """

    step: Step
    mechanism: DpSgd
    public_people: float

    @property
    def divisor(self) -> float:
        """The expected batch size, by which the noised sum is divided."""
        return self.mechanism.sampling_rate * self.public_people

    def batches(self, person_index: Indices) -> Iterator[Indices]:
        """Yield, for each charged step, the row indices of a Poisson sample of people.

        Each array has the shape (people, rows per person). A person's rows are drawn at random.
        """
        generator, people = Generator(), People.from_person_index(person_index)
        each = self.step.spec.rows_per_person
        for _ in range(self.mechanism.steps):
            chosen = poisson_sample(generator, len(people), self.mechanism.sampling_rate)
            yield people.one_row_each(generator, chosen.repeat(each)).reshape(-1, each)

    def gradient(self, batch: Batch, canaries: Indices | None = None) -> NDArray[np.float32]:
        return self.step.gradient(batch, self.mechanism.noise_multiplier, self.divisor, canaries)

    def new_canaries(self) -> Canaries:
        return Canaries.among(self.step.workers)

    def take_step(self, rows: Batch, chosen: Indices, canaries: Canaries) -> None:
        """Take one step on the `chosen` rows. Indices from `len(rows)` on refer to canaries."""
        step, real = self.step, chosen[:, 0] < len(rows)
        batch = rows[chosen[real] if chosen.shape[1] > 1 else chosen[real, 0]]
        try:
            released = self.gradient(batch, canaries.person_index[chosen[~real, 0] - len(rows)])
        except tf.errors.OpError as error:
            # TensorFlow's own message may quote a row's value.
            raise RuntimeError(f"The model failed on a row: {type(error).__name__}.") from None
        canaries.observe(released[step.size :] / np.float32(step.clip_norm))
        step.update(released[: step.size])

    def train(
        self, rows: Batch, person_index: Indices, *, average: bool, progress: Progress | None = None
    ) -> Canaries:
        """Train the step's model in place, and return the canaries that were trained with it.

        With `average`, the model ends as the mean of its weights over the second half of the steps,
        which cancels much of the noise at no cost in privacy. Otherwise an optimizer with `use_ema`
        leaves its moving average in the model, as it does after Keras's `fit`.
        """
        step, steps, canaries = self.step, self.mechanism.steps, self.new_canaries()
        everyone = np.concatenate(
            [person_index, person_index.max(initial=0) + 1 + canaries.person_index]
        )
        stride = max(1, steps // (2 * _MAX_SNAPSHOTS))
        snapshots = range(steps, steps // 2, -stride) if average else range(0)
        means = [np.zeros(variable.shape, np.float32) for variable in step.variables]
        for done, chosen in enumerate(self.batches(everyone), 1):
            self.take_step(rows, chosen, canaries)
            if done in snapshots:
                for mean, variable in zip(means, step.variables, strict=True):
                    mean += variable.numpy() / len(snapshots)
            if progress:
                progress(done, steps)
        step.spec.optimizer.finalize_variable_values(step.variables)
        if average:
            for mean, variable in zip(means, step.variables, strict=True):
                variable.assign(mean)
        return canaries
