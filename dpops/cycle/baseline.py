"""The deployed model and the noised histograms of its data, which new data is compared with."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from sqlalchemy.orm import Session

from dpops.cycle.warm_start import load_card
from dpops.ledger import cycles, drifts
from dpops.ledger.stored_results import Profile
from dpops.ledger.tables import ModelRow
from dpops.project.project import Project
from dpops.project.schema import Schema
from dpops.targets.artifact import Artifact


@dataclass(frozen=True)
class DriftReference:
    artifact: Artifact
    schema: Schema
    profile: Profile

    def unseen(self, files: Iterable[Path]) -> list[Path]:
        """The files that the model was not trained on."""
        return [file for file in files if mark_of(file) not in self.profile.files]


def deployed_reference(session: Session, project: str) -> DriftReference | None:
    """None unless a model is serving that a cycle trained."""
    serving = cycles.current_deployment(session, project)
    if serving is None or (profile := drifts.load_profile(serving.model)) is None:
        return None
    model = serving.model
    return DriftReference(
        Artifact(model.digest, model.archive), load_card(model).table_schema, profile
    )


def mark_of(file: Path) -> str:
    """Of the name and time alone: a size or a digest would be an exact figure of the data."""
    return hashlib.sha256(repr((file.name, file.stat().st_mtime_ns)).encode()).hexdigest()


def as_trained(project: Project, model: ModelRow) -> Project:
    """The project without files that arrived after training, if the others are unchanged."""
    marks = set(load_card(model).files)
    same = tuple(file for file in project.data_files() if mark_of(file) in marks) if marks else ()
    return replace(project, files=same) if set(map(mark_of, same)) == marks else project
