"""A local folder of numbered versions, as TensorFlow Serving reads it."""

import fcntl
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from dpops.errors import InputError
from dpops.targets.artifact import Artifact, folder_digest
from dpops.targets.provenance import Provenance

# TensorFlow Serving reads only folders with numbers for names, so it never sees one of these.
DRAFT = ".incoming-"


@dataclass(frozen=True)
class FolderTarget:
    """A `Target` whose versions appear by a rename, and so whole or not at all."""

    folder: Path

    def check(self) -> None:
        places = (self.folder, *self.folder.parents)
        nearest = next(place for place in places if os.path.lexists(place))
        with self._writing(), tempfile.TemporaryDirectory(prefix=".probe-", dir=nearest) as probe:
            Path(probe, "probe").write_bytes(b"dpops")

    @contextmanager
    def stage(self, artifact: Artifact, provenance: Provenance) -> Iterator[tuple[Path, str]]:
        with self._writing():
            self.folder.mkdir(parents=True, exist_ok=True)
            with _opened(self.folder) as descriptor:
                # Publishers take turns, so any draft that is here now was left by one that died.
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                for stale in list(self.folder.glob(f"{DRAFT}*")):
                    # Where locks do not reach between machines, its owner may be alive. The rename
                    # then keeps that owner from committing half a model.
                    shutil.rmtree(stale.rename(self._new_draft()))
                draft = self._new_draft()
                try:
                    artifact.unpack(draft)
                    for written in (*draft.rglob("*"), draft):
                        _sync(written)
                    yield draft, artifact.digest
                finally:
                    shutil.rmtree(draft, ignore_errors=True)

    def next_version(self, staged: tuple[Path, str], after: int) -> int:
        with self._writing():
            highest = self._highest_version()
            if highest > after and folder_digest(self.folder / str(highest)) == staged[1]:
                return highest
        return max(highest, after) + 1

    def commit(self, staged: tuple[Path, str], version: int) -> str:
        (draft, digest), place = staged, self.folder / str(version)
        with self._writing():
            if not place.is_dir() or folder_digest(place) != digest:
                draft.rename(place)
                _sync(self.folder)
        return str(place)

    def locate(self, version: int) -> str | None:
        return str(place) if os.path.isdir(place := self.folder / str(version)) else None

    def serving_fault(self, version: int, digest: str) -> str | None:
        place = self.folder / str(version)
        try:
            if not place.is_dir():
                return f"Version {version} is not at {place}."
            if folder_digest(place) != digest:
                return f"The files in {place} are not those of version {version}."
            if (highest := self._highest_version()) > version:
                return (
                    f"A server would take {self.folder / str(highest)}, which the ledger does not "
                    f"know, in place of version {version}."
                )
        except OSError as error:
            return f"Cannot read version {version} at {place}: {error.strerror}."
        return None

    def _new_draft(self) -> Path:
        return self.folder / f"{DRAFT}{secrets.token_hex(8)}"

    def _highest_version(self) -> int:
        return max((int(e.name) for e in self.folder.iterdir() if e.name.isdecimal()), default=0)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"Cannot write to the deploy folder {self.folder}: {error.strerror}.\n"
                "  Make it writable, or change [deploy] path."
            ) from None


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _sync(path: Path) -> None:
    with _opened(path) as descriptor:
        os.fsync(descriptor)
