"""Choosing people, and one row of each."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dpops.noise.generator import Generator

Indices = NDArray[np.int64]


def poisson_sample(generator: Generator, people: int, rate: float) -> Indices:
    """Each of `people` independently with probability `rate`; the result may be empty.

    The gaps between chosen people are geometric, so the work follows the sample's size.
    """
    if rate == 1:
        return np.arange(people)
    chosen, last = [np.empty(0, np.int64)], -1
    while last < people - 1:
        expected = (people - last) * rate
        draws = generator.uniform(int(expected + 4 * math.sqrt(expected)) + 8)
        gaps = (np.log(draws) / math.log1p(-rate)).astype(np.int64) + 1
        positions = last + np.cumsum(gaps)
        chosen.append(positions[positions < people])
        last = int(positions[-1])
    return np.concatenate(chosen)


@dataclass(frozen=True)
class People:
    """Which rows are whose."""

    person_index: Indices
    rows: Indices
    starts: Indices
    sizes: Indices

    @classmethod
    def from_person_index(cls, person_index: Indices) -> "People":
        """From a number for each row that is the same for all of a person's rows."""
        rows = np.argsort(person_index, kind="stable")
        _, starts, sizes = np.unique(person_index[rows], return_index=True, return_counts=True)
        return cls(person_index, rows, starts, sizes)

    def __len__(self) -> int:
        return len(self.starts)

    def one_row_each(self, generator: Generator, who: Indices | None = None) -> Indices:
        """A random row of each person named, or of everyone."""
        starts, sizes = (
            (self.starts, self.sizes) if who is None else (self.starts[who], self.sizes[who])
        )
        return self.rows.take(starts + generator.below(sizes))
