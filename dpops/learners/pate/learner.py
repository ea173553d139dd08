"""PATE as a learner. NumPy is imported only when it is needed."""

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from dpops import extras
from dpops.accounting.mechanisms.training import Pate
from dpops.errors import InputError
from dpops.kinds.base import ReleaseKind
from dpops.kinds.model import ModelKind
from dpops.learners.base import FitResult, Part, Searches, StoredModel, TrainingRun
from dpops.learners.boosted.learner import BoostedLearner
from dpops.project.card import TableCard
from dpops.project.project import Project
from dpops.project.schema import Schema
from dpops.targets.artifact import NOTES, SYNTHETIC_ROWS, latest_version

if TYPE_CHECKING:
    from dpops.measure.predictions import Predictor


class PateLearner:
    """A `Learner` whose boosted student sees only public rows, and the teachers' noised labels."""

    extra: ClassVar[str] = "data"
    audits: ClassVar[frozenset[str]] = frozenset({"attacks", "trainer"})
    produces: ClassVar[ReleaseKind] = ModelKind()
    uses_bins = True
    fewest_people = 0

    def __init__(self, project: Project) -> None:
        self._project = project

    def mechanism(self) -> Pate:
        """Return the number of queries, with placeholder noise of 1."""
        queries = self._project.settings.model.queries
        return Pate(queries=queries, noise_sd=1, partition_by_person=True)

    def other_mechanisms(self, searches: Searches) -> dict[str, Part]:
        return {}

    def architecture(self) -> str:
        """Identify the teachers, and the public rows that they label."""
        place, name = find_teacher(self._project)
        code = _digest(place) if isinstance(place, Path) else place
        rows = _digest(find_public(self._project)[0])
        return f"teachers {code}:{name}, on rows of {rows}"

    def check(self, schema: Schema) -> list[str]:
        if self._project.settings.model.saved_model:
            extras.require("train")
        from dpops.learners.pate.fit import check_pate

        self.fewest_people, notes = check_pate(self._project, self.architecture(), schema)
        return notes

    def can_start_from(self, card: TableCard, schema: Schema) -> bool:
        """Earlier labels of the same public rows hold whatever the features are now."""
        return True

    def fit(self, run: TrainingRun) -> FitResult:
        from dpops.learners.pate.fit import fit_pate

        return fit_pate(self._project, self.architecture(), run)

    @staticmethod
    def load(model: StoredModel) -> "Predictor":
        return BoostedLearner.load(model)


def find_teacher(project: Project) -> tuple[Path | str, str]:
    """The file or the module that `[model] teacher` names, and the callable in it."""
    place, _, name = str(project.settings.model.teacher).rpartition(":")
    if not place.endswith(".py"):
        return place, name
    if not (file := project.place(place)).is_file():
        raise InputError(f"[model] teacher names {file}, which does not exist.")
    return file, name


def find_public(project: Project) -> tuple[Path, Path | None]:
    """The file of public rows and, if they are a deployed synthetic table's, its export."""
    place = project.place(str(project.settings.model.public))
    file = latest_version(place) / SYNTHETIC_ROWS if place.is_dir() else place
    if not file.is_file():
        raise InputError(
            f"[model] public names {place}, which is neither a file nor the folder of a deployed "
            "synthetic table.\n  A synthetic table has one once its own project has run."
        )
    is_export = file.name == SYNTHETIC_ROWS and (file.parent / NOTES).is_file()
    return file, file.parent if is_export else None


def _digest(file: Path) -> str:
    try:
        with file.open("rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from None
