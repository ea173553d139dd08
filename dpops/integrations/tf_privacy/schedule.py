"""The batches of a training run and its mechanism, kept together so that they always match."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dpops import arguments
from dpops.accounting.mechanisms import DpSgd
from dpops.errors import InputError
from dpops.integrations.tf_privacy.settings import PrivacySettings
from dpops.noise.generator import Generator
from dpops.noise.sampler import Indices, People, poisson_sample

EMPTY = -1


@dataclass(frozen=True)
class Schedule:
    """How a run samples its batches, and the DP-SGD mechanism that is charged for them.

    Every field is public: neither the number of steps nor the gradient's divisor depends on the
    true number of people. Batches are padded. A slot, here, is one position in a padded batch.
    """

    mechanism: DpSgd
    poisson: bool
    batch_size: int
    steps_per_epoch: int

    @classmethod
    def from_settings(
        cls, settings: PrivacySettings, epochs: int, batch_size: int, people: int, sampling: str
    ) -> "Schedule":
        """Validate the arguments of `fit` and derive the mechanism from them."""
        epochs = arguments.whole_number("epochs", epochs, 1, 10**6)
        people = arguments.whole_number("people", people, 1, 10**9)
        batch_size = arguments.whole_number("batch_size", batch_size, 1, people)
        if sampling not in ("poisson", "shuffle"):
            raise InputError('sampling must be "poisson" or "shuffle".')
        microbatches = settings.microbatches or batch_size
        if batch_size % microbatches:
            raise InputError("batch_size must be a multiple of num_microbatches.")
        if microbatches != batch_size and settings.path == "fast model":
            raise InputError(
                "Fast clipping can exceed the clip norm on a microbatch of several rows. Set "
                "num_microbatches=None, or leave out layer_registry."
            )
        if microbatches != batch_size and sampling == "poisson":
            raise InputError(
                "Poisson batches need one row in each microbatch. Set num_microbatches to "
                'batch_size, or pass sampling="shuffle", which costs far more.'
            )
        noise = settings.noise_multiplier
        if sampling == "poisson":
            steps = -(-epochs * people // batch_size)
            run = DpSgd(sampling_rate=batch_size / people, noise_multiplier=noise, steps=steps)
        else:
            # An added person takes one slot of an epoch, empty or another's. That swaps one
            # clipped microbatch for another, which moves one step's sum by up to two clip norms.
            run = DpSgd(sampling_rate=1, noise_multiplier=noise / 2, steps=epochs)
        return cls(run, sampling == "poisson", batch_size, -(-people // batch_size))

    @property
    def slots(self) -> int:
        """The usual length of a padded batch."""
        return self.batch_size + (3 * math.isqrt(self.batch_size) if self.poisson else 0)

    def batches(self, people: People) -> Iterator[Indices]:
        """Yield, for each step, the index of the row in each slot, or `EMPTY` for padding."""
        generator = Generator()
        for _ in range(self.mechanism.steps):
            if self.poisson:
                who = poisson_sample(generator, len(people), self.mechanism.sampling_rate)
                slots = self.slots
                # Truncating a large sample would let one person displace another.
                while slots < len(who):
                    slots *= 2
                yield _in_random_slots(generator, people.one_row_each(generator, who), slots)
            else:
                slots = self.steps_per_epoch * self.batch_size
                epoch = _in_random_slots(generator, people.one_row_each(generator), slots)
                yield from epoch.reshape(-1, self.batch_size)


def _in_random_slots(generator: Generator, rows: Indices, slots: int) -> Indices:
    """Put the rows in random slots. With padding at the end, an added row would shift others."""
    padded: Indices = np.concatenate([rows, np.full(max(0, slots - len(rows)), EMPTY)])
    return padded.take(np.argsort(generator.words(len(padded)))[:slots])
