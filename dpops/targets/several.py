"""Publishes to all of a project's targets, under one version number."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from dpops.targets.artifact import Artifact
from dpops.targets.base import Target
from dpops.targets.provenance import Provenance


@dataclass(frozen=True)
class SeveralTargets:
    """A `Target` that commits to none until all have the model. Addresses are the first one's."""

    targets: Sequence[Target[Any]]

    def check(self) -> None:
        for target in self.targets:
            target.check()

    @contextmanager
    def stage(self, artifact: Artifact, provenance: Provenance) -> Iterator[list[Any]]:
        with ExitStack() as stack:
            yield [stack.enter_context(each.stage(artifact, provenance)) for each in self.targets]

    def next_version(self, staged: list[Any], after: int) -> int:
        pairs = zip(self.targets, staged, strict=True)
        return max(target.next_version(its_own, after) for target, its_own in pairs)

    def commit(self, staged: list[Any], version: int) -> str:
        pairs = zip(self.targets, staged, strict=True)
        addresses = [target.commit(its_own, version) for target, its_own in pairs]
        return addresses[0]

    def locate(self, version: int) -> str | None:
        return self.targets[0].locate(version)

    def serving_fault(self, version: int, digest: str) -> str | None:
        faults = (target.serving_fault(version, digest) for target in self.targets)
        return next(filter(None, faults), None)
