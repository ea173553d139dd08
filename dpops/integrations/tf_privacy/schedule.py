"""The batches of a run and their price, in one object so that they cannot drift apart."""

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
    """All of it is public: no step count or divisor follows the true number of people."""

    mechanism: DpSgd
    poisson: bool
    batch_size: int
    steps_per_epoch: int

    @classmethod
    def from_settings(
        cls, settings: PrivacySettings, epochs: int, batch_size: int, people: int, sampling: str
    ) -> "Schedule":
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
                "Fast clipping can pass its bound on a microbatch of several rows. Set "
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
        """For each step, the row in each slot, or `EMPTY`."""
        generator = Generator()
        for _ in range(self.mechanism.steps):
            if self.poisson:
                who = poisson_sample(generator, len(people), self.mechanism.sampling_rate)
                slots = self.slots
                # Cutting a large sample short would let one person push another out.
                while slots < len(who):
                    slots *= 2
                yield _scattered(generator, people.one_row_each(generator, who), slots)
            else:
                slots = self.steps_per_epoch * self.batch_size
                epoch = _scattered(generator, people.one_row_each(generator), slots)
                yield from epoch.reshape(-1, self.batch_size)


def _scattered(generator: Generator, rows: Indices, slots: int) -> Indices:
    """Rows in random slots. Padding at the end would shift every row when one is added."""
    padded: Indices = np.concatenate([rows, np.full(max(0, slots - len(rows)), EMPTY)])
    return padded.take(np.argsort(generator.words(len(padded)))[:slots])
