"""Ways of training that other tools use. Each comes down to sums with Gaussian noise."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from dpops.accounting import validation
from dpops.errors import InputError


@dataclass(frozen=True, kw_only=True)
class ShuffledSgd:
    """DP-SGD over a fixed number of full, shuffled batches an epoch, with one row to a person."""

    kind: ClassVar[str] = "shuffled_sgd"
    noise_multiplier: float
    epochs: int

    def __post_init__(self) -> None:
        validation.noise(self)
        validation.whole(self, "epochs")

    def __str__(self) -> str:
        return f"DP-SGD, shuffled, noise {self.noise_multiplier:.4g}, {self.epochs:,} epochs"


@dataclass(frozen=True, kw_only=True)
class Pate:
    """`queries` to teachers whose vote counts get Gaussian noise of sd `noise_sd` (GNMax).

    Confident GNMax first checks each query's top count, with noise of sd `threshold_noise_sd`,
    and stops after `answers` have passed: a cap set beforehand, by default all the queries.
    The data-dependent price of Papernot et al. (2018) is itself private, so it is not offered.
    """

    kind: ClassVar[str] = "pate"
    queries: int
    noise_sd: float
    threshold_noise_sd: float | None = None
    answers: int | None = None
    partition_by_person: bool = False

    def __post_init__(self) -> None:
        validation.whole(self, "queries")
        validation.noise(self, "noise_sd")
        if self.threshold_noise_sd is not None:
            validation.noise(self, "threshold_noise_sd")
        if self.answers is None:
            object.__setattr__(self, "answers", self.queries)
        validation.whole(self, "answers", 1, self.queries)
        if self.threshold_noise_sd is None and self.answers != self.queries:
            raise InputError(
                "Without a noised threshold check every query costs as much as an answer. "
                "Give threshold_noise_sd, or leave answers out."
            )
        if not validation.flag(self, "partition_by_person"):
            raise InputError(
                "PATE's price holds only if a person can change one teacher alone: all their rows "
                "go to a teacher chosen from their id, as by a hash, whoever else is in the data. "
                "Cutting a file into equal slices does not do that. If the partition is by "
                "person, say so with partition_by_person=True (--partition-by-person)."
            )

    def __str__(self) -> str:
        text = f"PATE, {self.queries:,} queries, noise {self.noise_sd:.4g}"
        if self.threshold_noise_sd is None:
            return text
        return f"{text}, threshold noise {self.threshold_noise_sd:.4g}, {self.answers:,} answers"


@dataclass(frozen=True, kw_only=True)
class FederatedRounds:
    """`rounds` noised sums of clients' clipped updates.

    `client` is "person" if a client is the budget's unit, and "group" if it holds several people,
    each in that client alone. `sampling_rate` is for secret Poisson samples of clients. Where
    the server sees who took part it stays 1, and `rounds` is the cap on any one client's rounds.
    """

    kind: ClassVar[str] = "federated_rounds"
    rounds: int
    noise_multiplier: float
    client: Literal["person", "group"]
    sampling_rate: float = 1.0

    def __post_init__(self) -> None:
        validation.whole(self, "rounds")
        validation.noise(self)
        validation.number(self, "sampling_rate", 1e-9, 1)
        if self.client not in ("person", "group"):
            raise InputError(
                'client must be "person", if a client is the budget\'s unit, or "group", if it '
                "holds several people and nobody is in two clients. dpops has no price for "
                "rounds in which one person's rows reach several clients."
            )

    def __str__(self) -> str:
        return (
            f"Federated, a {self.client} to a client, rate {self.sampling_rate:g}, "
            f"noise {self.noise_multiplier:.4g}, {self.rounds:,} rounds"
        )
