"""The interface of a deployment target: a place from which models are served.

To add one, write a class with these methods and return it from `project_target`. The tests in
`tests/targets` are its contract.
"""

from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeVar

from dpops.project.project import Project
from dpops.targets.artifact import Artifact
from dpops.targets.folder import FolderTarget

Staged = TypeVar("Staged")


class Target(Protocol[Staged]):
    """Holds the numbered versions of one project's model. Every failure is an `InputError`."""

    def check(self) -> None:
        """Try a harmless write, so that a target that refuses one costs no budget."""

    def stage(self, artifact: Artifact) -> AbstractContextManager[Staged]:
        """Put the model where nothing serves it yet, and remove it unless it is committed.

        This may be slow. It runs without the ledger's lock, and only once the gate has passed.
        """

    def commit(self, staged: Staged, after: int) -> int:
        """Serve the staged model as a version above `after` and all others, and return its number.

        This runs under the ledger's lock, so it must be quick. If the newest version is an earlier
        commit of this model that the ledger never recorded, that version is used again.
        """

    def locate(self, version: int) -> str | None:
        """The address of a version, or None if it is not there."""

    def serving_fault(self, version: int, digest: str) -> str | None:
        """Why a server would not be serving this model as this version, or None if it would."""


def project_target(project: Project) -> Target[Any]:
    return FolderTarget(project.serving)
