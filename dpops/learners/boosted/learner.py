"""Boosting from noised sums, as a learner. NumPy is imported only when it is needed."""

from typing import TYPE_CHECKING, ClassVar

from dpops import extras
from dpops.accounting.mechanisms import Gaussian
from dpops.kinds.base import ReleaseKind
from dpops.kinds.model import ModelKind
from dpops.learners.base import AUDITS, FitResult, Part, Searches, StoredModel, TrainingRun
from dpops.project.card import TableCard
from dpops.project.project import Project
from dpops.project.schema import Schema

if TYPE_CHECKING:
    from dpops.measure.predictions import Predictor

_SUMS_PER_FEATURE, _SUMS_FOR_TREES = 6, 104


def sums_for(features: int) -> int:
    """How many sums boosting makes for this many features."""
    return _SUMS_PER_FEATURE * features + _SUMS_FOR_TREES


class BoostedLearner:
    """A `Learner` of a curve for each feature, and of small trees for their interactions."""

    extra: ClassVar[str] = "data"
    audits: ClassVar[frozenset[str]] = frozenset(AUDITS)
    produces: ClassVar[ReleaseKind] = ModelKind()
    uses_bins = True
    fewest_people = 0

    def __init__(self, project: Project) -> None:
        self._project = project

    def mechanism(self) -> Gaussian:
        """Return the number of sums, with a placeholder noise multiplier of 1."""
        return Gaussian(noise_multiplier=1, count=sums_for(len(self._project.settings.features)))

    def other_mechanisms(self, searches: Searches) -> dict[str, Part]:
        return {}

    def architecture(self) -> str:
        return "boosted curves and trees"

    def check(self, schema: Schema) -> list[str]:
        if self._project.settings.model.saved_model:
            extras.require("train")
        from dpops.learners.boosted.fit import check_boosted

        check_boosted(self._project, self.architecture(), schema)
        return []

    def can_start_from(self, card: TableCard, schema: Schema) -> bool:
        return any(schema.means_the_same(name, card.table_schema) for name in schema.features)

    def fit(self, run: TrainingRun) -> FitResult:
        from dpops.learners.boosted.fit import fit_boosted

        return fit_boosted(self._project, self.architecture(), run)

    @staticmethod
    def load(model: StoredModel) -> "Predictor":
        from dpops.learners.boosted.predictor import BoostedPredictor

        return BoostedPredictor.from_stored(model)
