"""The interface of a learner: an algorithm that trains a model under a charge.

To add one, write a class with these members and list it in `LEARNERS`. Its module must import
without NumPy, because the gate reads its `audits` on the base install. The tests in
`tests/learners` are its contract, and `tests/toy_learner.py` is a whole example.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Protocol

from sqlalchemy.orm import Session

from dpops import extras
from dpops.accounting.mechanisms import DpSgd, Gaussian
from dpops.accounting.mechanisms.searches import Selection, ThresholdedHistogram
from dpops.accounting.mechanisms.training import Pate
from dpops.errors import InputError
from dpops.kinds.base import ReleaseKind
from dpops.ledger.stored_results import TrainingAudit
from dpops.ledger.tables import ModelRow
from dpops.noise.charged import ChargedNoise
from dpops.project.card import TF_PRIVACY, TableCard
from dpops.project.project import Project
from dpops.project.schema import Schema
from dpops.targets.artifact import Artifact

if TYPE_CHECKING:
    from dpops.data.population import Rows
    from dpops.measure.predictions import Predictor

# By the name that `[model] kind` or `[synthetic] method`, and a model's card, give them.
LEARNERS = {
    "dp_sgd": "dpops.learners.dp_sgd.learner:DpSgdLearner",
    "boosted": "dpops.learners.boosted.learner:BoostedLearner",
    "pate": "dpops.learners.pate.learner:PateLearner",
    "marginals": "dpops.learners.synthetic.learner:MarginalsLearner",
    "deep": "dpops.learners.synthetic.learner:DeepLearner",
}
AUDITS = ("attacks", "canaries", "trainer")
# Other libraries' trainers, which never run in a cycle, and the audits that can be made of them.
_OUTSIDE_CYCLES = {TF_PRIVACY: frozenset({"attacks"})}


@dataclass(frozen=True)
class StoredModel:
    """A model that was trained from a project file, as the ledger holds it."""

    artifact: Artifact
    card: TableCard

    @classmethod
    def from_row(cls, model: ModelRow) -> "StoredModel":
        return cls(Artifact.from_row(model), TableCard.model_validate(model.card))

    def load(self) -> "Predictor":
        learner = learner_class(self.card.learner)
        extras.require(learner.extra)
        try:
            return learner.load(self)
        except (KeyError, OSError, ValueError) as error:
            raise InputError(f"The model's files are incomplete or damaged: {error!r}") from None


@dataclass(frozen=True)
class TrainingRun:
    """All that a learner gets to train with.

    Attributes:
        noise: Holds `training`, and the mechanisms that `estimate_count_and_scales` spends. If it
            holds `calibration`, the export must apply the line that `fit_calibration` returns.
        parent: A model to start from, which the learner said that it can.
        progress: Takes the steps done and the steps in all. It must never be given a figure.
        identity: Equal on all machines that train for the same charge, data and settings.
    """

    rows: "Rows"
    schema: Schema
    noise: ChargedNoise
    parent: StoredModel | None = None
    progress: Callable[[int, int], None] | None = None
    identity: str = ""


@dataclass(frozen=True)
class Origin:
    """The charges that paid for a run's starting weights, and whether some came from elsewhere."""

    ancestors: frozenset[int] = frozenset()
    unknown: bool = False


@dataclass(frozen=True)
class FitResult:
    """A trained model, still only in memory.

    Attributes:
        find_origin: Looks in the ledger for starting weights other than the parent's.
    """

    model: StoredModel
    audit: TrainingAudit
    find_origin: Callable[[Session], Origin] = lambda session: Origin()


class Searches(NamedTuple):
    """How many of a synthetic table's columns a cycle must search, and the δ that it may take."""

    numbers: int = 0
    categories: int = 0
    delta: float = 0.0


class Part(NamedTuple):
    """A mechanism, whose noise planning sets, and its part of the training block's share."""

    mechanism: Gaussian | Selection | ThresholdedHistogram
    weight: float


class Learner(Protocol):
    """Trains one project's model.

    Attributes:
        extra: The extra of dpops that it needs installed.
        audits: Which of `AUDITS` its models must pass. The attacks are always required.
        uses_bins: Whether cycles find bins for its numbers, in place of ranges.
        fewest_people: The fewest people whom it can learn from. `check` may raise it.
    """

    extra: ClassVar[str]
    audits: ClassVar[frozenset[str]]
    produces: ClassVar[ReleaseKind]
    uses_bins: bool
    fewest_people: int

    def __init__(self, project: Project) -> None: ...

    def mechanism(self) -> DpSgd | Gaussian | Pate:
        """What training must be charged for. Planning replaces its noise multiplier."""

    def other_mechanisms(self, searches: Searches) -> Mapping[str, Part]:
        """What else its `fit` must be charged for, by name, beyond what every learner gets."""

    def architecture(self) -> str:
        """Describes the model. It enters the fingerprint, so it must differ between learners."""

    def check(self, schema: Schema) -> Sequence[str]:
        """Try, on dummy rows, all that could fail in `fit`. Raise `InputError`, or return notes."""

    def can_start_from(self, card: TableCard, schema: Schema) -> bool:
        """Whether a model of the same architecture and label can be the parent of the next."""

    def fit(self, run: TrainingRun) -> FitResult:
        """Train in memory. Nothing may be written, logged or sent, since a retry is free."""

    @staticmethod
    def load(model: StoredModel) -> "Predictor": ...


def learner_class(name: str) -> type[Learner]:
    if name not in LEARNERS:
        raise InputError(
            f'This version of dpops has no learner "{name}". It has: {", ".join(LEARNERS)}.\n'
            "  Correct [model] kind, or upgrade dpops."
        )
    found: type[Learner] = resolve_name(LEARNERS[name])
    return found


def project_learner(project: Project) -> Learner:
    return learner_class(project.settings.learner)(project)


def required_audits(name: str, *, in_cycle: bool) -> frozenset[str] | None:
    """The audits that a learner's models must pass, or None if the learner is unknown."""
    if name in LEARNERS:
        return learner_class(name).audits
    return None if in_cycle else _OUTSIDE_CYCLES.get(name)
