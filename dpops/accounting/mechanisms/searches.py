"""Mechanisms that choose something: one candidate of a public list, or the common values."""

from dataclasses import dataclass
from typing import ClassVar

from dpops.accounting import validation


@dataclass(frozen=True, kw_only=True)
class Selection:
    """`count` choices by the exponential mechanism.

    Each takes the highest score after Gumbel noise of scale `noise_multiplier` times the most that
    one person can move any score.
    """

    kind: ClassVar[str] = "selection"
    noise_multiplier: float
    count: int = 1

    def __post_init__(self) -> None:
        validation.noise(self)
        validation.whole(self, "count")

    def __str__(self) -> str:
        return f"Selection, noise {self.noise_multiplier:.4g}{validation.times(self.count)}"


@dataclass(frozen=True, kw_only=True)
class ThresholdedHistogram:
    """`count` histograms of the values that occur, with Gaussian noise, cut off at a threshold.

    A person has one value in each. `delta` bounds the chance that any of them shows a value which
    that person alone has, and comes from the budget's aside.
    """

    kind: ClassVar[str] = "thresholded_histogram"
    noise_multiplier: float
    delta: float
    count: int = 1

    def __post_init__(self) -> None:
        validation.noise(self)
        validation.number(self, "delta", 1e-100, 0.1)
        validation.whole(self, "count")

    def __str__(self) -> str:
        return (
            f"Thresholded histogram, noise {self.noise_multiplier:.4g}, δ = {self.delta:.3g}"
            f"{validation.times(self.count)}"
        )
