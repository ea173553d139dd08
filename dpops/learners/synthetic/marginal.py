"""A noised marginal, and how an earlier cycle's marginals are combined with a new one."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from dpops.noise.histogram import Floats

# Two marginals disagree if their squared gap is this many of its deviations above the noise's.
_SURE = 4.0
# An earlier marginal that disagrees gets this many times the gap as its error.
_DISTRUST = 4.0
# In deviations of the chi-squared statistic, the evidence that a relation needs.
_RELATED = 3.0


@dataclass(frozen=True)
class Marginal:
    """The noised share of people in each combination of some columns' cells, or levels.

    Attributes:
        columns: The column of each axis, in alphabetical order.
        variance: That of each share's noise.
    """

    columns: tuple[str, ...]
    shares: Floats
    variance: Floats

    @classmethod
    def from_counts(
        cls, columns: Sequence[str], counts: Floats, noise: float, people: float
    ) -> "Marginal":
        return cls(tuple(columns), counts / people, np.full(counts.shape, (noise / people) ** 2))

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Marginal":
        return cls(
            tuple(stored["columns"]), np.array(stored["shares"]), np.array(stored["variance"])
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "columns": self.columns,
            "shares": self.shares.tolist(),
            "variance": self.variance.tolist(),
        }

    def of(self, columns: Iterable[str]) -> "Marginal":
        """The marginal of those of its columns that are among these."""
        kept = tuple(name for name in self.columns if name in columns)
        axes = tuple(at for at, name in enumerate(self.columns) if name not in kept)
        return Marginal(kept, self.shares.sum(axes), self.variance.sum(axes))

    def averaged_with(self, other: "Marginal") -> "Marginal":
        variance = 1 / (1 / self.variance + 1 / other.variance)
        shares = (self.shares / self.variance + other.shares / other.variance) * variance
        return Marginal(self.columns, shares, variance)

    def shows_a_relation(self, people: float) -> bool:
        """Whether its columns are farther from independent than noise and sampling explain."""
        alone = [np.maximum(self.of([name]).shares, 1e-9) for name in self.columns]
        expected = reduce(np.multiply.outer, [shares / shares.sum() for shares in alone])
        squares = ((self.shares - expected) ** 2 / (self.variance + expected / people)).sum()
        freedom = expected.size - sum(len(shares) - 1 for shares in alone) - 1
        return bool(squares > freedom + _RELATED * math.sqrt(2 * freedom))

    def checked_against(self, newer: "Marginal") -> "Marginal":
        """Return it with more variance if the newer one shows that the data has moved since."""
        own, its = self.of(newer.columns), newer.of(self.columns)
        squares, noise = (own.shares - its.shares) ** 2, own.variance + its.variance
        cells = squares.size
        if (
            not own.columns
            or (squares / noise).sum() < cells + _SURE * math.sqrt(2 * cells) + _SURE**2
        ):
            return self
        gap = max(0.0, float((squares - noise).sum()))
        return replace(self, variance=self.variance + _DISTRUST * gap / self.shares.size)


def with_new(known: Sequence[Marginal], new: Marginal) -> list[Marginal]:
    """Add a marginal, averaged with any known one of the same columns. It comes last."""
    others = []
    for earlier in (marginal.checked_against(new) for marginal in known):
        if earlier.columns == new.columns:
            new = new.averaged_with(earlier)
        else:
            others.append(earlier)
    return [*others, new]
