"""The wheel, installed outside the checkout with no pins, as a user would install it."""

import shutil
import zipfile
from pathlib import Path

import pytest

from tests.packaging.installing import ROOT, build, install, run


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return build(ROOT, tmp_path_factory.mktemp("dist"))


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


def test_the_files_that_the_image_copies_make_the_same_wheel(wheel, tmp_path):
    context = tmp_path / "context"
    context.mkdir()
    before_installing = (ROOT / "deploy/Dockerfile").read_text().partition("RUN pip install")[0]
    for line in before_installing.splitlines():
        if line.startswith("COPY"):
            *sources, target = line.split()[1:]
            for source in sources:
                copy = shutil.copytree if (ROOT / source).is_dir() else shutil.copy
                copy(ROOT / source, context / target)

    with zipfile.ZipFile(build(context, tmp_path)) as image, zipfile.ZipFile(wheel) as whole:
        assert set(image.namelist()) == set(whole.namelist())


def test_the_installed_wheel_runs_the_demo(wheel, tmp_path):
    python = install(tmp_path, f"{wheel}[train]")
    found = run(python, "-c", "import dpops; print(dpops.__file__)", cwd=tmp_path)
    assert Path(found).is_relative_to(tmp_path)

    printed = " ".join(run(python.with_name("dpops"), "demo", cwd=tmp_path).split())
    assert "deployed version 4" in printed
    assert "cannot pay for this cycle" in printed
    assert "<svg" in (tmp_path / "dpops-demo-report/report.html").read_text(encoding="utf-8")
