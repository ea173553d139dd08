"""A cycle's stages, each a function of a project and a cycle's key.

A paid stage that has a stored result returns it. The CLI and the orchestrators only call these.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Literal, get_args

from dpops import extras
from dpops.cycle.lookup import paid_cycle, summary, trained_model
from dpops.cycle.opening import charge, check
from dpops.cycle.result import CycleResult
from dpops.cycle.shipping import deploy, gate
from dpops.cycle.warm_start import load_card
from dpops.errors import RolledBack
from dpops.gate.findings import UNKNOWN_START
from dpops.ledger import cycles, models
from dpops.project import lock
from dpops.project.project import Project

Stage = Literal["check", "charge", "train", "measure", "gate", "deploy"]
STAGES: tuple[Stage, ...] = get_args(Stage)
# Told a stage's name, the steps that it has done and the steps that it has in all.
Progress = Callable[[Stage, int, int], None]


def silent(stage: Stage, done: int, total: int) -> None:
    pass


def train(
    project: Project,
    key: str | None = None,
    progress: Progress = silent,
    *,
    distributed: bool = False,
) -> CycleResult:
    """With `distributed`, this process is one of the workers that TF_CONFIG lists."""
    database = lock.open_ledger(project)
    with database.read() as session:
        lock.load_budget(session, project)
        cycle = paid_cycle(session, project, key)
        claimed = cycle.charge_for("train").claim is not None
    if not claimed:
        extras.require("train")
        from dpops.cycle.train import train_model
        from dpops.learners.dp_sgd.distributed import WorkerGroup

        workers = WorkerGroup.join() if distributed else WorkerGroup()
        train_model(database, project, cycle.key, partial(progress, "train"), workers)
    with database.read() as session:
        cycle = paid_cycle(session, project, cycle.key)
        trained = trained_model(session, cycle)
        notes = [
            f'Too few people to find a range for "{name}", so it is scaled coarsely. Declare one.'
            for name in load_card(trained).table_schema.without_range()
        ]
        notes += [UNKNOWN_START] * models.has_unknown_start(trained)
        model = summary(session, project, cycle)
        return CycleResult("trained", key or cycle.key, (), model, tuple(notes))


def measure(project: Project, key: str | None = None) -> CycleResult:
    database = lock.open_ledger(project)
    with database.read() as session:
        cycle = paid_cycle(session, project, key)
        trained = trained_model(session, cycle)
        claimed = cycle.charge_for("measure").claim is not None
        model = summary(session, project, cycle)
    if not claimed:
        extras.require("train")
        from dpops.cycle.baseline import as_trained
        from dpops.cycle.measure import measure_model

        project = as_trained(project, trained)
        measure_model(database, project, cycle.key)
        if trained.fingerprint != project.fingerprint():
            note = "The files or settings changed after training, which can weaken the audit."
            return CycleResult("measured", key or cycle.key, model=model, notes=(note,))
    return CycleResult("measured", key or cycle.key, model=model)


def run_stage(
    stage: Stage,
    project: Project,
    key: str | None = None,
    *,
    again: bool = False,
    started_by: str | None = None,
    progress: Progress = silent,
) -> CycleResult:
    progress(stage, 0, 0)
    try:
        return _stage(stage, project, key, again, started_by, progress)
    except RolledBack as refusal:
        return CycleResult("blocked", key, refusal.reasons)


def _stage(
    stage: Stage,
    project: Project,
    key: str | None,
    again: bool,
    started_by: str | None,
    progress: Progress,
) -> CycleResult:
    if stage == "check":
        return check(project, key, again=again, started_by=started_by)
    if stage == "charge":
        return charge(project, key, again=again, started_by=started_by)
    with lock.open_ledger(project).read() as session:
        lock.load_budget(session, project)
        cycle, unchanged = cycles.with_key(session, project.name, key or "")
        if cycle and unchanged:
            return CycleResult("unchanged", key, model=summary(session, project, cycle))
    if stage == "train":
        return train(project, key, progress)
    return {"measure": measure, "gate": gate, "deploy": deploy}[stage](project, key)


def run_stages(
    project: Project,
    key: str | None = None,
    *,
    again: bool = False,
    started_by: str | None = None,
    progress: Progress = silent,
) -> CycleResult:
    notes: tuple[str, ...] = ()
    # The charge stage begins with the checks, and deploy with the gate.
    stages: tuple[Stage, ...] = ("charge", "train", "measure", "deploy")
    for stage in stages:
        result = run_stage(
            stage, project, key, again=again, started_by=started_by, progress=progress
        )
        key, notes = result.cycle, notes + result.notes
        if result.stops:
            break
    return replace(result, notes=notes)
