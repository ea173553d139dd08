"""The interface of a deployment target: a place from which models are served.

To add one, write a class with these methods and return it from `dpops.targets.project_target`. The
tests in `tests/targets` are its contract.
"""

from contextlib import AbstractContextManager
from typing import Protocol, TypeVar

from dpops.targets.artifact import Artifact
from dpops.targets.provenance import Provenance

Staged = TypeVar("Staged")


class Target(Protocol[Staged]):
    """Holds the numbered versions of one project's model. Every failure is an `InputError`."""

    def check(self) -> None:
        """Try a harmless write, so that a target that refuses one costs no budget."""

    def stage(self, artifact: Artifact, provenance: Provenance) -> AbstractContextManager[Staged]:
        """Put the model where nothing serves it yet, and remove it unless it is committed.

        This may be slow. It runs without the ledger's lock, and only once the gate has passed.
        """

    def next_version(self, staged: Staged, after: int) -> int:
        """The lowest number that the staged model can have, above `after` and all other versions.

        If the newest version is an earlier commit of this model that the ledger never recorded, its
        number is used again. This and `commit` run under the ledger's lock, so they must be quick.
        """

    def commit(self, staged: Staged, version: int) -> str:
        """Serve the staged model under at least its `next_version`, and return its address."""

    def locate(self, version: int) -> str | None:
        """Where a version is now, if it can move with the project. This must not use a network."""

    def serving_fault(self, version: int, digest: str) -> str | None:
        """Why a server would not be serving this model as this version, or None if it would."""
