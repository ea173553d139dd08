import errno
import os
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import dpops
from dpops.targets.artifact import Artifact, folder_digest
from tests.ledger.admin import back_up
from tests.support import ToyClinic

KILLED = """
import os, signal, sys, zipfile
import tests.toy_learner
from dpops.cli import main
from dpops.targets import folder
def die(*_, **__):
    os.kill(os.getpid(), signal.SIGKILL)
if sys.argv.pop() == "copying":
    zipfile.shutil.copyfileobj = die
else:
    commit = folder.FolderTarget.commit
    folder.FolderTarget.commit = lambda *given: die(commit(*given))
main()
"""


@pytest.fixture(scope="module")
def waiting(tmp_path_factory):
    """Version 1 is serving, and a second model is trained but not measured."""
    clinic = ToyClinic(tmp_path_factory.mktemp("publish") / "clinic").ready(cycles=1)
    assert clinic("stage", "charge", "--again").status == clinic("stage", "train").status == 0
    return clinic


@pytest.fixture(scope="module")
def measured(waiting):
    clinic = ToyClinic(waiting.folder.with_name("measured"), copy_of=waiting)
    assert clinic("stage", "measure").status == 0
    return clinic


@pytest.fixture
def clinic(measured, tmp_path):
    return ToyClinic(tmp_path / "clinic", copy_of=measured)


def overdraw(clinic):
    ledger, elsewhere = dpops.Ledger.open(clinic.project.ledger_url), dpops.Zcdp(rho=50)
    ledger.spend("patients", elsewhere, purpose="A leak", happened=True)


def test_every_reason_is_listed(waiting, tmp_path):
    clinic = ToyClinic(tmp_path / "clinic", copy_of=waiting).set_gate(
        "min_auc = 0.6", "approvals = 1"
    )
    overdraw(clinic)
    ran = clinic("deploy", "--json")
    assert (ran.status, clinic.versions) == (3, ["1"])
    causes = "overdrawn", "not been measured", "min_auc", "Approvals"
    assert all(map(str.__contains__, ran.json["reasons"], causes))
    assert len(ran.json["reasons"]) == len(causes)


@pytest.mark.parametrize("change", [overdraw, lambda clinic: clinic.set_gate("min_auc = 0.9999")])
def test_deploy_asks_the_gate_again(clinic, change):
    assert clinic("stage", "gate").status == 0
    change(clinic)
    assert (clinic("deploy").status, clinic.versions) == (3, ["1"])


def test_the_gate_knows_a_model_by_its_bytes(clinic, tmp_path):
    copy = shutil.copytree(clinic.serving / "1", tmp_path / "copy")
    assert clinic("gate", copy).status == 0
    weights = copy / "counts.json"
    content = weights.read_bytes()
    weights.write_bytes(bytes([content[0] ^ 1]) + content[1:])
    ran = clinic("gate", copy)
    assert (ran.status, "No charge" in ran.out) == (3, True)


def test_rollback_republishes_through_the_gate_for_free(clinic):
    assert clinic("deploy").status == clinic("deploy").status == 0
    used = clinic.used
    assert clinic.set_gate("min_auc = 0.9999")("rollback").status == 3
    assert clinic.set_gate()("rollback").status == 0
    assert folder_digest(clinic.serving / "3") == folder_digest(clinic.serving / "1")
    assert clinic("run").status == 0
    assert (clinic.versions, clinic.used) == (["1", "2", "3"], used)


def test_an_older_cycle_does_not_replace_a_newer_model(clinic):
    assert clinic.set_gate("min_auc = 0.9999")("stage", "charge", "--again").status == 0
    assert clinic.set_gate()("run").status == 0
    ran = clinic("run", "--cycle", "cycle-2")
    assert (ran.status, "dpops rollback" in ran.out, clinic.versions) == (3, True, ["1", "2"])


@pytest.mark.parametrize(("moment", "seen"), [("copying", ["1"]), ("renamed", ["1", "2"])])
def test_a_killed_deploy_shows_no_half_model_and_is_finished_by_the_next(clinic, moment, seen):
    killed = subprocess.run([sys.executable, "-c", KILLED, "deploy", "-p", clinic.file, moment])
    assert killed.returncode == -signal.SIGKILL
    assert list(filter(str.isdecimal, clinic.versions)) == seen
    model = clinic("run", "--json").json["model"]
    assert (clinic.versions, folder_digest(clinic.serving / "2")) == (["1", "2"], model["digest"])


def test_a_full_disk_leaves_the_serving_model_alone(clinic, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(zipfile.shutil, "copyfileobj", full)
        ran = clinic("deploy")
    assert (ran.status, "No space left" in ran.err, clinic.versions) == (2, True, ["1"])
    assert (clinic("deploy").status, clinic.versions) == (0, ["1", "2"])


def test_deploy_restores_a_serving_folder_that_was_lost(clinic):
    digest = clinic("deploy", "--json").json["model"]["digest"]
    shutil.rmtree(clinic.serving)
    assert clinic("deploy").status == 0
    assert folder_digest(clinic.serving / "3") == digest


def test_after_a_restore_a_rollback_goes_above_every_folder_on_disk(clinic):
    restore = back_up(clinic.project.ledger_url, clinic.folder)
    assert clinic("deploy").status == 0
    restore()
    assert clinic("recover", "--reason", "The disk failed").status == 0
    assert "A server would take" in clinic("status").out
    assert clinic("rollback", "1", "--json").json["model"]["version"] == 3
    assert folder_digest(clinic.serving / "3") == folder_digest(clinic.serving / "1")


def test_a_deleted_deployment_is_named_with_the_way_to_publish_it_again(clinic):
    assert clinic("deploy").status == 0
    used = clinic.used
    shutil.rmtree(clinic.serving)
    for command in ("status", "run"):
        assert "`dpops rollback 2` publishes" in " ".join(clinic(command).text.split())
    assert clinic("rollback", "2").status == 0
    serving = clinic("status", "--json").json["serving"]
    assert (serving["fault"], folder_digest(Path(serving["path"]))) == (None, serving["digest"])
    assert clinic.used == used


def test_a_project_that_has_moved_names_its_new_place(clinic):
    serving = clinic("status", "--json").json["serving"]
    assert (serving["path"], serving["fault"]) == (str(clinic.serving / "1"), None)


@pytest.mark.parametrize(
    "address", ["s3://bucket/models", "gs://bucket", "http://127.0.0.1:9/models"]
)
def test_an_address_is_never_taken_for_a_folder(tmp_path, address):
    clinic = ToyClinic(tmp_path / "clinic", people=10).ready()
    text = clinic.file.read_text()
    clinic.file.write_text(f'{text}\n[deploy]\npath = "{address}"\n')
    refused = clinic("run")
    assert (refused.status, address in refused.err) == (2, True), refused.text
    clinic.file.write_text(text)
    assert (clinic.used, list(clinic.folder.glob("*:"))) == (0, [])


def test_a_model_is_copied_outside_the_lock_and_meets_a_rejection_made_meanwhile(
    tmp_path, monkeypatch
):
    clinic, unpack = ToyClinic(tmp_path / "new").ready(), Artifact.unpack

    def slow(artifact, folder):
        unpack(artifact, folder)
        assert clinic("reject", "--name", "ann", "--reason", "Just in time").status == 0

    monkeypatch.setattr(Artifact, "unpack", slow)
    assert (clinic("run").status, list(clinic.serving.iterdir())) == (3, [])
