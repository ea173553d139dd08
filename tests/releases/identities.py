"""The hashes and names that a ledger keeps. If one moves, unchanged data pays again, a warm start
is lost, or drift is compared across different buckets.

    python -m tests.releases.identities

stores them for the installed version.
"""

import json
import os
import tempfile
from importlib.metadata import version
from pathlib import Path

from dpops.cycle.allocation import limit_for, plan_count, plan_cycle
from dpops.cycle.context import StageContext
from dpops.cycle.warm_start import cold_start
from dpops.data.encoding import Encoder
from dpops.project.project import Project
from dpops.sources.files import list_files
from tests.support import PROJECT

# Each is one edit of the project file. Those that leave training alone must keep the fingerprint.
_EDITS = {
    "plain": ("", ""),
    "reordered": ('dose = "number"\nplan', 'zone = "category"\ndose = "number"\nplan'),
    "no ids": ('person = "patient"', "one_row_per_person = true"),
    "format": ("[label]", 'decimal = ","\nencoding = "latin-1"\n[label]'),
    "multiline": ("[label]", "multiline = true\n[label]"),
    "source": ("[label]", 'source = "Admissions"\n[label]'),
    "classes": ('positive = "yes"', 'classes = ["yes", "no", "maybe"]'),
    "regression": ('positive = "yes"', "range = [0, 10]"),
    "training": ("steps = 40", "steps = 50\nclip_norm = 2.0\nwarm_start = false"),
    "hidden": ("[training]", "[model]\nhidden = [16, 8]\n[training]"),
    "build": ("[training]", '[model]\nbuild = "network.py:build"\n[training]'),
    "renewing": ("cycles = 3", 'cycles = 6\nrenew = "new_people"'),
    "gate": ("[gate]", '[drift]\nshare = 0.1\n[deploy]\npath = "out"\n[gate]\napprovals = 1'),
}
_CATEGORIES = ["north", " North ", "ÉVORA", "Straße", "東京", "7", "007", "7.0", "-0", "1.5", "a b"]
_CATEGORIES += ["true", "2024-01-31", "?", "", "Full", "basic", "\u00a0basic\t"]


def _of_project(project):
    limit = limit_for(project)
    plan = plan_cycle(project, limit, blocks=True, ranges=1)
    entries = [plan_count(project, limit), *plan.entries]
    return {
        "fingerprint": StageContext(project).fingerprint(),
        "architecture": StageContext(project).learner.architecture(),
        "entries": {entry.name: entry.block for entry in entries},
    }


def identities(folder):
    (folder / "visits").mkdir()
    (folder / "network.py").write_text("def build(inputs, outputs): ...\n")
    files = [folder / "visits" / name for name in ("1.csv", "März 2024.csv")]
    for seconds, file in enumerate(files, 1_790_000_000):
        file.touch()
        os.utime(file, (seconds, seconds))
    projects = {}
    for name, edit in _EDITS.items():
        assert edit[0] in PROJECT
        (folder / "dpops.toml").write_text(PROJECT.replace(*edit, 1))
        projects[name] = Project.load(folder)
    encoder = Encoder(cold_start(projects["plain"]).schema)
    slots = {name: encoder.slots(name, _CATEGORIES) for name in ("ward", "plan")}
    return {
        "projects": {name: _of_project(project) for name, project in projects.items()},
        "marks": {file.name: list_files(file).marks[0] for file in files},
        "buckets": {
            name: dict(zip(_CATEGORIES, found.tolist(), strict=True))
            for name, found in slots.items()
        },
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        text = json.dumps(identities(Path(scratch)), indent=1)
    with (Path(__file__).with_name(version("dpops")) / "identities.json").open("x") as stored:
        print(text, file=stored)
