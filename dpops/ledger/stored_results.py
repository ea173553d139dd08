"""What is stored about a model. Each figure was noised under a charge, or is of dummy people."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

DriftOutcome = Literal["drift", "stable", "too_little_data"]
ShiftKind = Literal["feature", "label", "score"]


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Estimate(_Stored):
    """A figure with an interval that covers both sampling error and the added noise."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        digits = ".3f" if self.high <= 1 else ".4g"
        return f"{self.value:{digits}} ({self.low:{digits}} to {self.high:{digits}})"


class Attack(_Stored):
    """How well one score tells members from non-members, among all of them or in one class."""

    name: str
    of_class: str | None = None
    auc: Estimate
    advantage: Estimate
    # By false-positive rate, written as text so that it can be a key in JSON.
    true_positive_rate: dict[str, Estimate]
    epsilon_lower_bound: float
    # Points (false-positive rate, true-positive rate) at the thresholds tried.
    curve: list[tuple[float, float]]


class Membership(_Stored):
    """All attacks on a model. Their 95% intervals hold together, across attacks and thresholds."""

    attacks: list[Attack]
    by_class: list[Attack]
    # Of the best attack, whichever that truly is.
    auc: Estimate
    epsilon_lower_bound: float
    # Lower bounds that are wrong so seldom that a paid model may be failed on them.
    certain_auc: float
    certain_epsilon: float


class Measurement(_Stored):
    """A model's quality on held-out people, and the attacks on it."""

    finite: bool
    quality: dict[str, Estimate] = {}
    membership: Membership | None = None
    # Made on files that someone chose, so it can fail a model and cannot clear one.
    extra: bool = False

    @property
    def attack_auc(self) -> Estimate | None:
        return self.membership.auc if self.membership else None


class Counts(_Stored):
    """One column's noised histogram. If it is `ordered`, its last cell is for no value."""

    name: str
    kind: ShiftKind
    ordered: bool
    cells: list[float]
    noise: float


class Profile(_Stored):
    """The data that a model was trained on. `files` are digests of names and times."""

    files: list[str]
    counts: list[Counts]


class Shift(_Stored):
    """How far one distribution has moved. `distance` is an effect size from 0 to 1."""

    name: str
    kind: ShiftKind
    distance: Estimate
    p_value: float
    outcome: DriftOutcome


class Drift(_Stored):
    """New data against that which the model with the digest `reference` was trained on."""

    reference: str
    outcome: DriftOutcome
    shifts: list[Shift]


class Check(_Stored):
    """One test of a trainer. `passed` is None if it could not tell."""

    name: str
    passed: bool | None
    detail: str


class CanaryTest(_Stored):
    """The one-run test. Every ε here is at `delta`."""

    canaries: int
    guesses: int
    right: int
    delta: float
    epsilon_lower_bound: float
    epsilon_charged: float
    most_refutable: float


class TrainingAudit(_Stored):
    """The audits that a learner ran while it trained. It leaves out those that it cannot run."""

    canary_test: CanaryTest | None = None
    canaries: list[Check] = []
    direct: list[Check] = []
