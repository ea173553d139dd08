"""Every stage on made-up rows, with a ledger and a deploy folder that are thrown away."""

import tempfile
from dataclasses import replace
from pathlib import Path

from dpops import extras
from dpops.cycle.result import CycleResult
from dpops.cycle.setup import initialise
from dpops.cycle.stages import Progress, run_stages, silent
from dpops.ledger.address import sqlite_url
from dpops.project.policy import Policy
from dpops.project.project import Project
from dpops.project.settings import Data, Deploy, Model
from dpops.release.publish import check_writable

_PEOPLE = 10_000
_NOTE = (
    "This was a rehearsal on made-up rows: no data was read, nothing was spent or kept, and the "
    "gate asked for neither quality nor approvals."
)


def rehearse(project: Project, progress: Progress = silent) -> CycleResult:
    extras.require("train")
    from dpops.data.made_up import write_made_up

    check_writable(project.serving)
    with tempfile.TemporaryDirectory(prefix="dpops-rehearsal-") as scratch:
        stand_in = _stand_in(project, Path(scratch))
        write_made_up(stand_in.settings, stand_in.place(stand_in.settings.data.path), _PEOPLE)
        initialise(stand_in)
        result = run_stages(stand_in, "rehearsal", progress=progress)
    model = result.model and replace(result.model, path=None, version=None)
    return replace(result, model=model, notes=(_NOTE,), rehearsal=True)


def _stand_in(project: Project, folder: Path) -> Project:
    settings, builder = project.settings, project.builder()
    data = settings.data.model_dump(include={"person", "one_row_per_person", "missing"})
    changes = {
        "data": Data(path="made-up.csv", **data),
        "budget": settings.budget.model_copy(update={"min_people": 1}),
        "deploy": Deploy(),
        "gate": Policy(max_attack_auc=settings.gate.max_attack_auc, allow_inconclusive=True),
        "model": Model(build=f"{builder[0]}:{builder[1]}") if builder else settings.model,
    }
    ledger = sqlite_url(folder / "ledger.db")
    return Project(folder / "dpops.toml", settings.model_copy(update=changes), ledger)
