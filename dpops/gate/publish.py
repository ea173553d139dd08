"""Putting a model where it is served: whole or not at all, and only through the gate."""

import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy.orm import Session

from dpops.errors import InputError
from dpops.gate import gate
from dpops.gate.verdict import Reason, Verdict
from dpops.ledger import cycles, models
from dpops.ledger.database import Database
from dpops.ledger.tables import DeploymentRow, ModelRow
from dpops.project.policy import Policy
from dpops.targets.artifact import Artifact, folder_digest

# TensorFlow Serving reads only folders with numbers for names, so it never sees one of these.
_DRAFT = ".incoming-"


@dataclass(frozen=True)
class Target:
    """Where a project's models go, and on what terms."""

    project: str
    folder: Path
    policy: Policy


@dataclass(frozen=True)
class Deployment:
    version: int
    digest: str
    path: Path


def deployment(row: DeploymentRow) -> Deployment:
    return Deployment(row.version, row.model.digest, Path(row.path))


def check_writable(folder: Path) -> None:
    """Try a write in the folder or, where it is yet to be made, in its nearest parent."""
    nearest = next(place for place in (folder, *folder.parents) if os.path.lexists(place))
    try:
        with tempfile.TemporaryDirectory(prefix=".probe-", dir=nearest) as probe:
            Path(probe, "probe").write_bytes(b"dpops")
    except OSError as error:
        raise _unwritable(folder, error) from None


def publish(
    database: Database, target: Target, digest: str, *, rollback: bool = False
) -> tuple[Verdict, Deployment | None]:
    """Ask the gate and, if it passes, make the model the newest version.

    The ledger's write lock is held throughout, so nothing changes between verdict and rename.
    A model that was published before is published again only by a rollback.
    """
    with database.write() as session:
        verdict = gate.decide(session, target.project, target.policy, digest)
        model = models.with_digest(session, digest)
        if model is None or not verdict.passed:
            return verdict, None
        current = cycles.current_deployment(session, target.project)
        if current and current.model_id == model.id:
            if not serving_fault(target.folder, current):
                return verdict, Deployment(
                    current.version, digest, target.folder / str(current.version)
                )
        elif not rollback:
            if earlier := cycles.find_deployment(session, target.project, model):
                return verdict, deployment(earlier)
            if reason := superseded(session, target.project, model):
                gate.record(session, target.project, model, "blocked", [reason], verdict.policy)
                return Verdict(digest, verdict.policy, (reason,)), None
        try:
            version = _write(target.folder, model, current.version if current else 0)
        except OSError as error:
            raise _unwritable(target.folder, error) from None
        path = str(target.folder / str(version))
        row = DeploymentRow(
            project=target.project, version=version, model=model, path=path, rollback=rollback
        )
        session.add(row)
        return verdict, deployment(row)


def superseded(session: Session, project: str, model: ModelRow) -> Reason | None:
    for row in reversed(cycles.deployments(session, project)):
        if row.model.charge_id > model.charge_id:
            return Reason(
                "superseded",
                f"A newer model went out as version {row.version}. "
                f"To serve this one all the same: dpops rollback {model.digest[:12]}",
            )
    return None


def serving_fault(folder: Path, current: DeploymentRow) -> str | None:
    """Why a server that reads the folder would not serve the version that the ledger has."""
    place = folder / str(current.version)
    try:
        if not place.is_dir():
            fault = f"Version {current.version} is not at {place}."
        elif not _holds(place, current.model.digest):
            fault = f"The files in {place} are not those of version {current.version}."
        elif (highest := _highest_version(folder)) > current.version:
            fault = (
                f"A server would take {folder / str(highest)}, which the ledger does not know, "
                f"in place of version {current.version}."
            )
        else:
            return None
    except OSError as error:
        return f"Cannot read version {current.version} at {place}: {error.strerror}."
    return f"{fault} `dpops rollback {current.version}` publishes that model again, for free."


def path_of(folder: Path, row: DeploymentRow) -> str:
    """Where the version is, if the project has moved with it; otherwise, where it was put."""
    return str(place) if os.path.isdir(place := folder / str(row.version)) else row.path


def _highest_version(folder: Path) -> int:
    return max((int(e.name) for e in folder.iterdir() if e.name.isdecimal()), default=0)


def _holds(folder: Path, digest: str) -> bool:
    return folder.is_dir() and folder_digest(folder) == digest


def _write(folder: Path, model: ModelRow, last_recorded: int) -> int:
    folder.mkdir(parents=True, exist_ok=True)
    on_disk = _highest_version(folder)
    if on_disk > last_recorded and _holds(folder / str(on_disk), model.digest):
        return on_disk  # An earlier attempt died between its rename and its commit.
    for stale in folder.glob(f"{_DRAFT}*"):
        shutil.rmtree(stale)
    version = max(on_disk, last_recorded) + 1
    draft = folder / f"{_DRAFT}{version}"
    try:
        Artifact(model.digest, model.archive).unpack(draft)
        for written in (*draft.rglob("*"), draft):
            _sync(written)
        draft.rename(folder / str(version))
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    _sync(folder)
    return version


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _unwritable(folder: Path, error: OSError) -> InputError:
    return InputError(
        f"Cannot write to the deploy folder {folder}: {error.strerror}.\n"
        "  Make it writable, or change [deploy] path."
    )
