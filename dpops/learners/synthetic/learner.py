"""The two methods of making a synthetic table, as learners. They import NumPy only when needed."""

import math
from typing import TYPE_CHECKING, ClassVar

from dpops import extras
from dpops.accounting.mechanisms import DpSgd, Gaussian
from dpops.accounting.mechanisms.searches import Selection, ThresholdedHistogram
from dpops.kinds.base import ReleaseKind
from dpops.kinds.table import TableKind
from dpops.learners.base import AUDITS, FitResult, Part, Searches, StoredModel, TrainingRun
from dpops.measure.costs import HISTOGRAMS_PER_DOMAIN
from dpops.project.card import TableCard
from dpops.project.project import Project
from dpops.project.schema import Schema

if TYPE_CHECKING:
    from dpops.learners.synthetic.generator import RowGenerator

# Parts of the training block's share: for each column's search, and for all searches of its kind.
_EACH_NUMBER, _ALL_NUMBERS, _EACH_CATEGORY, _ALL_CATEGORIES = 0.01, 0.08, 0.015, 0.12
_COLUMNS, _SELECTION = 0.15, 0.05
_MARGINALS_PER_COLUMN = 4


class _TableLearner:
    """What both methods share: each column's domain is found and counted before training."""

    extra: ClassVar[str] = "data"
    audits: ClassVar[frozenset[str]] = frozenset(AUDITS)
    produces: ClassVar[ReleaseKind] = TableKind()
    uses_bins = False
    fewest_people = 0

    def __init__(self, project: Project) -> None:
        self._project, self._width = project, len(project.settings.columns.features)

    def other_mechanisms(self, searches: Searches) -> dict[str, Part]:
        # Later cycles reuse what a search finds, so it gets more of a cycle if there will be more.
        boost = min(2, math.sqrt(self._project.settings.budget.cycles))
        parts = {}
        if count := searches.numbers:
            histograms = Gaussian(noise_multiplier=1, count=HISTOGRAMS_PER_DOMAIN * count)
            parts["bins"] = Part(histograms, boost * min(_ALL_NUMBERS, _EACH_NUMBER * count))
        if count := searches.categories:
            found = ThresholdedHistogram(noise_multiplier=1, delta=searches.delta, count=count)
            parts["values"] = Part(found, boost * min(_ALL_CATEGORIES, _EACH_CATEGORY * count))
        return parts | {"columns": Part(Gaussian(noise_multiplier=1, count=self._width), _COLUMNS)}

    def can_start_from(self, card: TableCard, schema: Schema) -> bool:
        return bool(schema.domains)

    @staticmethod
    def load(model: StoredModel) -> "RowGenerator":
        from dpops.learners.synthetic.generator import RowGenerator

        return RowGenerator.from_stored(model)


class MarginalsLearner(_TableLearner):
    """A `Learner` that selects and measures small marginals, and fits a graphical model to them."""

    def mechanism(self) -> Gaussian:
        """Return the number of marginals, with a placeholder noise multiplier of 1."""
        pairs = math.comb(self._width, 2)
        count = min(pairs, round(_MARGINALS_PER_COLUMN * (self._width - 1)))
        return Gaussian(noise_multiplier=1, count=count)

    def other_mechanisms(self, searches: Searches) -> dict[str, Part]:
        choices = Selection(noise_multiplier=1, count=self.mechanism().count)
        return super().other_mechanisms(searches) | {"selection": Part(choices, _SELECTION)}

    def architecture(self) -> str:
        return "graphical model of marginals"

    def check(self, schema: Schema) -> list[str]:
        extras.require("synthetic")
        return []

    def fit(self, run: TrainingRun) -> FitResult:
        from dpops.learners.synthetic.fit import fit_marginals

        return fit_marginals(self._project, self.architecture(), run)


class DeepLearner(_TableLearner):
    """A `Learner` of a network that predicts each column from those before it, with DP-SGD."""

    def mechanism(self) -> DpSgd:
        """Return the configured DP-SGD mechanism, with a placeholder noise multiplier of 1."""
        training = self._project.settings.training
        return DpSgd(sampling_rate=training.sampling_rate, noise_multiplier=1, steps=training.steps)

    def architecture(self) -> str:
        return "autoregressive network"

    def check(self, schema: Schema) -> list[str]:
        extras.require("synthetic")
        extras.require("train")
        from dpops.learners.synthetic.network_training import check_network

        check_network(self._project.settings.training)
        return []

    def fit(self, run: TrainingRun) -> FitResult:
        extras.require("train")
        from dpops.learners.synthetic.fit import fit_deep

        return fit_deep(self._project, self.architecture(), run)
