"""Reports that each person randomises before sending. They are replace-one by nature."""

from dataclasses import dataclass
from typing import ClassVar

from dpops.accounting import validation

_MIN_CHANCE = 1e-9


@dataclass(frozen=True, kw_only=True)
class RandomizedResponse:
    """`count` answers from each person, each one of `choices`.

    With `noise_probability` an answer is replaced by a uniform draw from all the choices, the
    true one included.
    """

    kind: ClassVar[str] = "randomized_response"
    noise_probability: float
    choices: int = 2
    count: int = 1
    roster: bool = False

    def __post_init__(self) -> None:
        validation.number(self, "noise_probability", _MIN_CHANCE, 1)
        validation.whole(self, "choices", 2, 2**53)
        validation.whole(self, "count")
        validation.roster(self, "Randomised response")

    def __str__(self) -> str:
        return (
            f"Randomised response, {self.choices:,} choices, noise probability "
            f"{self.noise_probability:g}{validation.times(self.count)}, over a public roster"
        )


@dataclass(frozen=True, kw_only=True)
class Rappor:
    """`count` permanent responses from each person (Erlingsson, Pihur and Korolova, 2014).

    A value sets `hashes` bits, and each bit is replaced by a fair coin with probability `f`.
    Reports drawn from a permanent response are free. When a new one is drawn must not depend on
    the person's data: one that follows a change of value shows the change.
    """

    kind: ClassVar[str] = "rappor"
    f: float
    hashes: int
    count: int = 1
    roster: bool = False

    def __post_init__(self) -> None:
        validation.number(self, "f", _MIN_CHANCE, 1)
        validation.whole(self, "hashes")
        validation.whole(self, "count")
        validation.roster(self, "RAPPOR")

    def __str__(self) -> str:
        return (
            f"RAPPOR, f = {self.f:g}, h = {self.hashes:,}{validation.times(self.count)}, "
            "over a public roster"
        )
