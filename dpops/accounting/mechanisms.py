"""Frozen descriptions of what ran. ε is derived from them and never stored in their place.

Every noise multiplier is relative to the most that adding or removing one person, with all
their rows, can move the released value.
"""

from dataclasses import asdict, dataclass
from typing import Any, ClassVar

from dpops import arguments

LEAST_NOISE, MOST_NOISE = 1e-3, 1e9
MOST_REPEATS = 10_000_000


def _settle(mechanism: "Mechanism", repeats: str) -> None:
    """Check the fields that all mechanisms share, and store them as plain Python numbers."""
    noise = arguments.number(
        "noise_multiplier", mechanism.noise_multiplier, LEAST_NOISE, MOST_NOISE
    )
    count = arguments.whole_number(repeats, getattr(mechanism, repeats), 1, MOST_REPEATS)
    object.__setattr__(mechanism, "noise_multiplier", noise)
    object.__setattr__(mechanism, repeats, count)


@dataclass(frozen=True, kw_only=True)
class DpSgd:
    """`steps` noised sums of clipped gradients, each over a fresh Poisson sample of people.

    Shuffled or fixed-size batches are not this mechanism, and cost far more.
    """

    kind: ClassVar[str] = "dp_sgd"
    sampling_rate: float
    noise_multiplier: float
    steps: int

    def __post_init__(self) -> None:
        rate = arguments.number("sampling_rate", self.sampling_rate, 1e-9, 1)
        object.__setattr__(self, "sampling_rate", rate)
        _settle(self, "steps")

    def __str__(self) -> str:
        return (
            f"DP-SGD, rate {self.sampling_rate:g}, noise {self.noise_multiplier:.4g}, "
            f"{self.steps:,} steps"
        )


@dataclass(frozen=True, kw_only=True)
class _AddedNoise:
    kind: ClassVar[str]
    noise_multiplier: float
    count: int = 1

    def __str__(self) -> str:
        times = f", {self.count:,} releases" if self.count > 1 else ""
        return f"{self.kind.title()}, noise {self.noise_multiplier:.4g}{times}"


@dataclass(frozen=True, kw_only=True)
class Gaussian(_AddedNoise):
    """`count` releases with Gaussian noise of sd `noise_multiplier` times the L2 sensitivity."""

    kind: ClassVar[str] = "gaussian"

    def __post_init__(self) -> None:
        _settle(self, "count")


@dataclass(frozen=True, kw_only=True)
class Laplace(_AddedNoise):
    """`count` releases with Laplace noise of scale `noise_multiplier` times the L1 sensitivity."""

    kind: ClassVar[str] = "laplace"

    def __post_init__(self) -> None:
        _settle(self, "count")


Mechanism = DpSgd | Gaussian | Laplace
_KINDS: dict[str, type[Mechanism]] = {"dp_sgd": DpSgd, "gaussian": Gaussian, "laplace": Laplace}


def to_json(mechanism: Mechanism) -> dict[str, Any]:
    return {"kind": mechanism.kind, **asdict(mechanism)}


def from_json(stored: dict[str, Any]) -> Mechanism:
    fields = dict(stored)
    return _KINDS[fields.pop("kind")](**fields)
