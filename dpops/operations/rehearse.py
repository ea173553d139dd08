"""Every stage on dummy rows, with a ledger and a deploy folder that are thrown away."""

import tempfile
from dataclasses import replace
from pathlib import Path

from dpops import extras
from dpops.cycle.context import Progress, StageContext, silent
from dpops.cycle.result import CycleResult
from dpops.cycle.runner import run_stages
from dpops.learners.base import project_learner
from dpops.ledger.backends.address import sqlite_url
from dpops.operations.init_project import initialise
from dpops.project.policy import Policy
from dpops.project.project import Project
from dpops.project.settings import Data, Deploy
from dpops.targets import project_target

_PEOPLE, _DUMMY_FILE = 10_000, "dummy.csv"
_NOTE = (
    "This was a rehearsal on dummy rows: no data was read, nothing was spent or kept, and the "
    "gate asked for neither quality nor approvals."
)


def rehearse(project: Project, progress: Progress = silent) -> CycleResult:
    extras.require(project_learner(project).extra)
    from dpops.data.dummy import write_dummy_rows

    project_target(project).check()
    with tempfile.TemporaryDirectory(prefix="dpops-rehearsal-") as scratch:
        stand_in = _stand_in(project, Path(scratch))
        write_dummy_rows(stand_in.settings, stand_in.place(_DUMMY_FILE), _PEOPLE)
        initialise(stand_in)
        result = run_stages(StageContext(stand_in, "rehearsal", progress=progress))
    model = result.model and replace(result.model, path=None, version=None)
    return replace(result, model=model, notes=(_NOTE,), rehearsal=True)


def _stand_in(project: Project, folder: Path) -> Project:
    settings, build = project.settings, project.settings.model.build
    data = settings.data.model_dump(include={"person", "one_row_per_person", "missing", "dates"})
    changes = {
        "data": Data(path=_DUMMY_FILE, **data),
        "budget": settings.budget.model_copy(update={"min_people": 1}),
        "deploy": Deploy(),
        "gate": Policy(max_attack_auc=settings.gate.max_attack_auc, allow_inconclusive=True),
        "model": settings.model.model_copy(update={"build": build and str(project.place(build))}),
    }
    ledger = sqlite_url(folder / "ledger.db")
    return Project(folder / "dpops.toml", settings.model_copy(update=changes), ledger)
