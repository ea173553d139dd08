"""Whatever becomes of a cycle, no file but the data holds a cell or an id."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from dpops.learners.base import LEARNERS
from tests.support import SYNTHETIC, Clinic

ID, WARD, PLAN, DOSE = "Planted-Patient", "Planted-Ward", "Planted-Plan", "173.28125"
# The text in any letter case, and the number as memory holds it. A float32 is four bytes, which
# some file might hold by chance, so two in a row are looked for.
PLANTED = [
    b"planted-",
    DOSE.encode(),
    np.full(2, DOSE, np.float32).tobytes().lower(),
    np.full(1, DOSE, np.float64).tobytes().lower(),
]

# One process, since each would import TensorFlow. It stops after each line, to be searched.
CYCLES = """
import tests.toy_learner
from dpops.cycle.context import StageContext
from dpops.cycle.runner import run_stages
from dpops.project.project import Project

def run(in_training=lambda: None):
    def progress(stage, done, total):
        if stage == "train" and done == 5:
            in_training()
    context = StageContext(Project.load("dpops.toml"), again=True, progress=progress)
    return run_stages(context).outcome

def pause(moment):
    print(moment, flush=True)
    input()

try:
    run(lambda: 1 / 0)
except ZeroDivisionError:
    pause("failed")
pause(run())
run(lambda: pause("training"))
"""


def holders(root):
    files = (file for file in root.rglob("*") if file.is_file())
    return sorted(
        file.relative_to(root).as_posix()
        for file in files
        if any(planted in file.read_bytes().lower() for planted in PLANTED)
    )


@pytest.fixture(scope="module", params=sorted(LEARNERS))
def found(request, tmp_path_factory):
    """The files under the project, TMPDIR and HOME that hold something planted, at each moment."""
    root, found = tmp_path_factory.mktemp("traces"), {}
    clinic = Clinic(root / "clinic").edit("cycles = 3", 'cycles = 3\nrenew = "new_people"')
    clinic.with_learner(request.param)
    with (clinic.folder / "visits/1.csv").open("a") as visits:
        # A synthetic table is meant to show the values that many people share.
        for i in range(8 if request.param in SYNTHETIC else 400):
            print(f"{ID}-{i},40,{DOSE},{PLAN},{WARD},{'yes' if i % 2 else 'no'}", file=visits)
    clinic.ready()
    (root / "home").mkdir()
    (root / "tmp").mkdir()
    environment = {name: value for name, value in os.environ.items() if "XDG_" not in name}
    environment |= {"HOME": str(root / "home"), "TMPDIR": str(root / "tmp")}
    environment["PYTHONPATH"] = str(Path(__file__).parents[2])
    with (
        (root / "stderr.log").open("w") as log,
        subprocess.Popen(
            [sys.executable, "-c", CYCLES],
            cwd=clinic.folder,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        ) as child,
    ):
        for line in child.stdout:
            found[line.strip()] = holders(root)
            if "training" in found:
                child.kill()
            else:
                print(file=child.stdin, flush=True)
    assert child.returncode == -9, (root / "stderr.log").read_text()
    return found | {"killed": holders(root)}


@pytest.mark.parametrize("moment", ["failed", "deployed", "training", "killed"])
def test_only_the_data_file_holds_a_cell_or_an_id(found, moment):
    assert found[moment] == ["clinic/visits/1.csv"]
