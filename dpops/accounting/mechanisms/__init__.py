"""Frozen descriptions of what ran. ε is derived from them and never stored in their place.

Every noise multiplier is relative to the most that adding or removing one person, with all
their rows, can move the released value.
"""

from dataclasses import asdict, dataclass
from typing import Any, ClassVar, get_args

from dpops.accounting import validation
from dpops.accounting.mechanisms.guarantees import ApproxDp, GaussianDp, PureDp, Zcdp
from dpops.accounting.mechanisms.local_dp import RandomizedResponse, Rappor
from dpops.accounting.mechanisms.searches import Selection, ThresholdedHistogram
from dpops.accounting.mechanisms.sites import DistributedSkellam
from dpops.accounting.mechanisms.training import FederatedRounds, Pate, ShuffledSgd
from dpops.accounting.validation import MIN_NOISE as MIN_NOISE
from dpops.errors import InputError, LedgerError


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
        validation.number(self, "sampling_rate", 1e-9, 1)
        validation.noise(self)
        validation.whole(self, "steps")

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

    def __post_init__(self) -> None:
        validation.noise(self)
        validation.whole(self, "count")

    def __str__(self) -> str:
        return (
            f"{self.kind.title()}, noise {self.noise_multiplier:.4g}{validation.times(self.count)}"
        )


@dataclass(frozen=True, kw_only=True)
class Gaussian(_AddedNoise):
    """`count` releases with Gaussian noise of sd `noise_multiplier` times the L2 sensitivity."""

    kind: ClassVar[str] = "gaussian"


@dataclass(frozen=True, kw_only=True)
class Laplace(_AddedNoise):
    """`count` releases with Laplace noise of scale `noise_multiplier` times the L1 sensitivity."""

    kind: ClassVar[str] = "laplace"


@dataclass(frozen=True, kw_only=True)
class Composed:
    """One release made of several mechanisms, all on the same people."""

    kind: ClassVar[str] = "composed"
    parts: tuple["Mechanism", ...]

    def __post_init__(self) -> None:
        given = self.parts if isinstance(self.parts, tuple | list) else ()
        if not given or not all(isinstance(part, Mechanism) for part in given):
            raise InputError("parts must be a list of one or more of dpops's mechanisms.")
        object.__setattr__(self, "parts", tuple(p for part in given for p in parts_of(part)))

    def __str__(self) -> str:
        more = f"; and {len(self.parts) - 3:,} more" if len(self.parts) > 3 else ""
        return "; ".join(map(str, self.parts[:3])) + more


Mechanism = (
    DpSgd
    | Gaussian
    | Laplace
    | PureDp
    | ApproxDp
    | Zcdp
    | GaussianDp
    | RandomizedResponse
    | Rappor
    | ShuffledSgd
    | Pate
    | FederatedRounds
    | Selection
    | ThresholdedHistogram
    | DistributedSkellam
    | Composed
)
_KINDS: dict[str, type[Mechanism]] = {kind.kind: kind for kind in get_args(Mechanism)}


def as_seen(mechanism: Mechanism) -> Mechanism:
    """The mechanism as those who use its results see it. It is for estimates, never for prices.

    A sum across sites holds the noise of them all, which is more than its price relies on.
    """
    if isinstance(mechanism, DistributedSkellam):
        return Gaussian(noise_multiplier=mechanism.total_noise, count=mechanism.count)
    return mechanism


def parts_of(mechanism: Mechanism) -> tuple[Mechanism, ...]:
    return mechanism.parts if isinstance(mechanism, Composed) else (mechanism,)


def to_json(mechanism: Mechanism) -> dict[str, Any]:
    if isinstance(mechanism, Composed):
        return {"kind": mechanism.kind, "parts": [to_json(part) for part in mechanism.parts]}
    return {"kind": mechanism.kind, **asdict(mechanism)}


def from_json(stored: dict[str, Any]) -> Mechanism:
    given = dict(stored)
    if given["kind"] not in _KINDS:
        raise LedgerError(f'A newer dpops recorded a "{given["kind"]}" mechanism. Upgrade dpops.')
    if "parts" in given:
        given["parts"] = [from_json(part) for part in given["parts"]]
    return _KINDS[given.pop("kind")](**given)
