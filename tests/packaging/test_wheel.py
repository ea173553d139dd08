"""The wheel, installed outside the checkout with no pins, as a user would install it."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
UV = ROOT / ".tools/bin/uv"


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the source distribution, so a file that either lacks is missed."""
    folder = tmp_path_factory.mktemp("dist")
    run(UV, "build", "--python", sys.executable, "--out-dir", folder, ROOT, cwd=folder)
    (built,) = folder.glob("*.whl")
    return built


def test_the_wheel_holds_the_templates_the_migrations_and_the_licence(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
        (licence,) = (name for name in names if name.endswith(".dist-info/licenses/LICENSE"))
        assert archive.read(licence) == (ROOT / "LICENSE").read_bytes()
        metadata = archive.read(licence.replace("licenses/LICENSE", "METADATA")).decode()
    assert "License-Expression: Apache-2.0" in metadata

    for needed in ("monitoring/pages/templates/*.*", "ledger/migrations/**/*.py", "py.typed"):
        files = {str(file.relative_to(ROOT)) for file in (ROOT / "dpops").glob(needed)}
        assert files
        assert files <= names
    tops = {name.partition("/")[0] for name in names}
    assert tops == {"dpops", "dpops_tfx", licence.partition("/")[0]}


def test_the_installed_wheel_runs_the_demo(wheel, tmp_path):
    python = tmp_path / "env/bin/python"
    run(UV, "venv", "--python", sys.executable, "env", cwd=tmp_path)
    run(UV, "pip", "install", "--python", python, f"{wheel}[train]", cwd=tmp_path)
    found = run(python, "-c", "import dpops; print(dpops.__file__)", cwd=tmp_path)
    assert Path(found).is_relative_to(tmp_path)

    printed = " ".join(run(python.with_name("dpops"), "demo", cwd=tmp_path).split())
    assert "deployed version 4" in printed
    assert "cannot pay for this cycle" in printed
    assert "<svg" in (tmp_path / "dpops-demo-report/report.html").read_text(encoding="utf-8")
