"""DP-SGD on a Keras network, as a learner. TensorFlow is imported only when it is needed."""

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from dpops.accounting.mechanisms import DpSgd, Gaussian
from dpops.errors import InputError
from dpops.kinds.base import ReleaseKind
from dpops.kinds.model import ModelKind
from dpops.learners.base import AUDITS, FitResult, Part, Searches, StoredModel, TrainingRun
from dpops.project.card import TableCard
from dpops.project.project import Project
from dpops.project.schema import Schema

if TYPE_CHECKING:
    from dpops.learners.dp_sgd.distributed import WorkerGroup
    from dpops.measure.predictions import Predictor


class DpSgdLearner:
    """A `Learner` of the network that `[model]` describes, on this machine or on `workers`."""

    extra: ClassVar[str] = "train"
    audits: ClassVar[frozenset[str]] = frozenset(AUDITS)
    produces: ClassVar[ReleaseKind] = ModelKind()
    fewest_people = 0

    def __init__(self, project: Project, workers: "WorkerGroup | None" = None) -> None:
        self._project, self._workers = project, workers
        self.uses_bins = project.settings.model.bins

    def mechanism(self) -> DpSgd | Gaussian:
        """Return the configured steps, with a placeholder noise multiplier of 1."""
        training = self._project.settings.training
        if self._project.settings.sites:  # Every step is then a plain sum over everyone.
            return Gaussian(noise_multiplier=1, count=training.steps)
        return DpSgd(sampling_rate=training.sampling_rate, noise_multiplier=1, steps=training.steps)

    def other_mechanisms(self, searches: Searches) -> dict[str, Part]:
        return {}

    def architecture(self) -> str:
        """Identify the network by its hidden sizes, or by its build function and file hash."""
        inputs = " over bins" * self.uses_bins
        if builder := find_builder(self._project):
            return f"{builder[1]} {hashlib.sha256(builder[0].read_bytes()).hexdigest()}{inputs}"
        return f"hidden {list(self._project.settings.model.hidden)}{inputs}"

    def check(self, schema: Schema) -> list[str]:
        from dpops.learners.dp_sgd.fit_table import check_network

        return check_network(self._project, schema)

    def can_start_from(self, card: TableCard, schema: Schema) -> bool:
        # Only dpops's own networks are known to have one row of the first kernel for each input.
        old, new = (
            (of.features, of.found_ranges, of.found_bins) for of in (card.table_schema, schema)
        )
        same_inputs = old == new
        return not self._project.settings.model.build or (same_inputs and not schema.unscaled())

    def fit(self, run: TrainingRun) -> FitResult:
        from dpops.learners.dp_sgd.fit_table import fit_network

        return fit_network(self._project, self.architecture(), run, self._workers)

    @staticmethod
    def load(model: StoredModel) -> "Predictor":
        from dpops.learners.dp_sgd.export import TablePredictor

        return TablePredictor(model.artifact, model.card.table_schema)


def find_builder(project: Project) -> tuple[Path, str] | None:
    """The file and function that `[model] build` names."""
    if not project.settings.model.build:
        return None
    name, _, function = project.settings.model.build.rpartition(":")
    if not project.place(name).is_file():
        raise InputError(f"[model] build names {project.place(name)}, which does not exist.")
    return project.place(name), function
