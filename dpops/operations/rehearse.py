"""Every stage on dummy rows, with a ledger and a deploy folder that are thrown away."""

import tempfile
from dataclasses import replace
from pathlib import Path

from dpops import extras
from dpops.cycle.result import CycleResult
from dpops.cycle.runner import Progress, run_stages, silent
from dpops.gate.publish import check_writable
from dpops.ledger.backends.address import sqlite_url
from dpops.operations.init_project import initialise
from dpops.project.policy import Policy
from dpops.project.project import Project
from dpops.project.settings import Data, Deploy, Model

_PEOPLE = 10_000
_NOTE = (
    "This was a rehearsal on dummy rows: no data was read, nothing was spent or kept, and the "
    "gate asked for neither quality nor approvals."
)


def rehearse(project: Project, progress: Progress = silent) -> CycleResult:
    extras.require("train")
    from dpops.data.dummy import write_dummy_rows

    check_writable(project.serving)
    with tempfile.TemporaryDirectory(prefix="dpops-rehearsal-") as scratch:
        stand_in = _stand_in(project, Path(scratch))
        write_dummy_rows(stand_in.settings, stand_in.place(stand_in.settings.data.path), _PEOPLE)
        initialise(stand_in)
        result = run_stages(stand_in, "rehearsal", progress=progress)
    model = result.model and replace(result.model, path=None, version=None)
    return replace(result, model=model, notes=(_NOTE,), rehearsal=True)


def _stand_in(project: Project, folder: Path) -> Project:
    settings, builder = project.settings, project.builder()
    data = settings.data.model_dump(include={"person", "one_row_per_person", "missing"})
    changes = {
        "data": Data(path="dummy.csv", **data),
        "budget": settings.budget.model_copy(update={"min_people": 1}),
        "deploy": Deploy(),
        "gate": Policy(max_attack_auc=settings.gate.max_attack_auc, allow_inconclusive=True),
        "model": Model(build=f"{builder[0]}:{builder[1]}") if builder else settings.model,
    }
    ledger = sqlite_url(folder / "ledger.db")
    return Project(folder / "dpops.toml", settings.model_copy(update=changes), ledger)
