"""Every stage on dummy or public rows, with a ledger and a deploy folder that are thrown away."""

import glob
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
from dpops.project.file_tables import Data, Deploy
from dpops.project.policy import Policy
from dpops.project.project import Project
from dpops.project.section import casefolded
from dpops.sources.files import public_file
from dpops.targets import project_target

_PEOPLE, _DUMMY_FILE = 10_000, "dummy.csv"
_NOTE = (
    "This was a rehearsal on dummy rows: no data was read, nothing was spent or kept, and the "
    "gate asked for neither quality nor approvals."
)
_TRUST = (
    "This was a rehearsal on {file}: nothing was spent or kept, and no approval was asked for. The "
    "file was read with no protection, so it must be public or synthetic.",
    "The figures are those of a first cycle on that file's rows. They carry over only as far as "
    "your people resemble them in number and in kind. Synthetic rows hold only the relations that "
    "their generator learnt, so a feature that is useless here may help on real people. Use the "
    "figures to compare settings, and never to sign a model off. Each run draws new noise, so "
    "repeat it before you trust a difference.",
)
_NO_IDS = (
    'The file has no column "{person}", so each row was taken for a person. Training then gets '
    "three quarters of a cycle's share, and is a little noisier than with ids."
)
_IDS = (
    'The file has the column "{person}", which synthetic rows never have. If it is about the '
    "budget's people, these figures are not private: treat them as raw data."
)
_NO_FILTER = "The file lacks columns that [data] where reads, so every row was kept."


def rehearse(project: Project, progress: Progress = silent, on: Path | None = None) -> CycleResult:
    """Run a free cycle on dummy rows, or on the public or synthetic rows of the file `on`."""
    extras.require(project_learner(project).extra)
    from dpops.data.dummy import write_dummy_rows

    project_target(project).check()
    with tempfile.TemporaryDirectory(prefix="dpops-rehearsal-") as scratch:
        data, gate, notes = _on_file(project, on) if on else _on_dummy_rows(project)
        stand_in = _stand_in(project, Path(scratch), data, gate)
        if not on:
            write_dummy_rows(stand_in.settings, stand_in.place(_DUMMY_FILE), _PEOPLE)
        initialise(stand_in)
        result = run_stages(StageContext(stand_in, "rehearsal", progress=progress))
    model = result.model and replace(result.model, path=None, version=None)
    return replace(
        result, model=model, notes=(*(result.notes if on else ()), *notes), rehearsal=True
    )


def _on_dummy_rows(project: Project) -> tuple[Data, Policy, list[str]]:
    settings = project.settings
    data = settings.data.model_dump(include={"person", "one_row_per_person", "missing", "dates"})
    gate = Policy(max_attack_auc=settings.gate.max_attack_auc, allow_inconclusive=True)
    return Data(path=_DUMMY_FILE, **data), gate, [_NOTE]


def _on_file(project: Project, file: Path) -> tuple[Data, Policy, list[str]]:
    from dpops.data import files, values

    settings, notes = project.settings, [note.format(file=file) for note in _TRUST]
    (fetched,) = public_file(project, file).read()
    needed = [*settings.columns.inputs()]
    present = files.locate(values.connect(), fetched, needed, settings.data).names
    changes: dict[str, object] = {
        "path": glob.escape(str(file.absolute())),
        "url": None,
        "table": None,
    }
    if (person := settings.data.person) and casefolded(person) not in present:
        changes |= {"person": None, "one_row_per_person": True, "id_case": None}
        notes.append(_NO_IDS.format(person=person))
    elif person:
        notes.append(_IDS.format(person=person))
    if any(casefolded(name) not in present for name in settings.filter_inputs):
        changes["where"] = None
        notes.append(_NO_FILTER)
    gate = settings.gate.model_copy(update={"approvals": 0, "approvers": None})
    return settings.data.model_copy(update=changes), gate, notes


def _stand_in(project: Project, folder: Path, data: Data, gate: Policy) -> Project:
    settings, model = project.settings, project.settings.model
    budget: dict[str, object] = {"min_people": 1}
    if not data.person:
        budget |= {"renew": None}
    if settings.synthetic and not settings.budget.delta_aside:
        # The real budget may have been given its δ aside by an amendment.
        budget |= {"delta_aside": settings.budget.delta / 10}
    files = {"build": model.build, "public": model.public}
    files |= {"teacher": model.teacher} if ".py:" in (model.teacher or "") else {}
    placed = {key: str(project.place(file)) for key, file in files.items() if file}
    changes = {
        "sites": None,
        "data": data,
        "budget": settings.budget.model_copy(update=budget),
        "deploy": Deploy(),
        "gate": gate,
        "model": model.model_copy(update=placed),
    }
    ledger = sqlite_url(folder / "ledger.db")
    return Project(folder / "dpops.toml", settings.model_copy(update=changes), ledger)
