"""A ledger that is gone, with no backup, and a witness that is whole or short of room."""

import errno
import os
from pathlib import Path

import pytest

import dpops
from dpops.errors import LedgerUnavailable
from dpops.ledger.integrity.witness import Witness
from dpops.ledger.ledger import database_of
from tests.ledger.admin import COUNT, funded, pay
from tests.support import Clinic, dpops_command


@pytest.fixture
def lost(tmp_path):
    """A project that had spent part of its budget, with what `status` said of it then."""
    clinic = Clinic(tmp_path / "clinic", people=10).ready()
    ledger = dpops.Ledger.open(clinic.project.ledger_url)
    ledger.spend("patients", dpops.Gaussian(noise_multiplier=2), purpose="A count", key="k")
    before = clinic("status", "--json").json["budgets"]
    clinic.ledger_file.unlink()
    return clinic, before


@pytest.mark.parametrize("lock_lost", [False, True])
def test_recover_rebuilds_the_spend_and_init_does_not_start_again(lost, lock_lost):
    clinic, before = lost
    if lock_lost:
        (clinic.folder / "dpops.lock").unlink()
    for command in ("init",) if lock_lost else ("init", "status", "run"):
        refused = clinic(command)
        assert (refused.status, "dpops recover" in refused.err) == (2, True), refused.text
    assert not clinic.ledger_file.exists()

    assert clinic("recover", "--reason", "The disk failed", "--json").json["charges"] == 1
    assert clinic("status", "--json").json["budgets"] == before
    assert clinic("verify").status == clinic("init").status == 0
    ledger = dpops.Ledger.open(clinic.project.ledger_url)
    again = ledger.spend("patients", dpops.Gaussian(noise_multiplier=2), purpose="A count", key="k")
    assert not again.paid


def test_a_ledger_that_is_rebuilt_twice_keeps_its_spend_and_both_recoveries(lost):
    clinic, before = lost
    clinic("recover", "--reason", "The first disk failed")
    clinic.ledger_file.unlink()
    assert clinic("recover", "--reason", "The second disk failed").status == 0
    assert clinic("status", "--json").json["budgets"] == before
    flags = clinic("report", "--json", "-o", clinic.folder / "report.html").json["flags"]
    assert [flag["code"] for flag in flags].count("recovered") == 2


def test_with_neither_ledger_nor_witness_recover_makes_nothing(lost):
    clinic, _ = lost
    next(clinic.ledger_file.parent.glob("*.witness")).unlink()
    refused = clinic("recover", "--reason", "Try")
    assert (refused.status, "no witness" in refused.err) == (2, True)
    assert not clinic.ledger_file.exists()


def test_an_emptied_database_is_rebuilt_from_its_address_alone(postgres, tmp_path):
    plain = postgres.new_database()
    before = funded(url := f"{plain}?witness={tmp_path}").status("people")
    postgres.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public", plain)
    assert dpops_command("recover", "--ledger", url, "--reason", "Dropped").status == 0
    assert dpops.Ledger.open(url).status("people") == before


def test_the_witness_of_another_ledger_in_the_folder_does_not_stop_init(clinic):
    clinic.ledger_file.parent.mkdir()
    funded(f"sqlite:///{clinic.ledger_file.with_name('other.db')}")
    assert clinic("init").status == 0


def test_verify_names_recover_when_only_the_witness_is_missing(tmp_path):
    database_of(funded(url := f"sqlite:///{tmp_path}/ledger.db")).witness.log.file.unlink()
    ran = dpops_command("verify", "--ledger", url)
    assert (ran.status, "dpops recover" in ran.out, "Restore" in ran.out) == (3, True, False)


def test_nothing_is_charged_while_the_witness_has_no_room(any_ledger, monkeypatch):
    any_ledger.create_budget("people", epsilon=3, delta=1e-5, typical=COUNT)
    witness, real_open = database_of(any_ledger).witness.log.file, Path.open

    class Full:
        """The witness's file on a disk with no free block."""

        def __init__(self, file):
            self._file = file

        def __getattr__(self, name):
            return getattr(self._file, name)

        def __enter__(self):
            return self

        def __exit__(self, *_):
            self._file.close()

        def write(self, content):
            if self._file.tell() + len(content) > witness.stat().st_size:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return self._file.write(content)

    def opened(path, *given, **named):
        file = real_open(path, *given, **named)
        return Full(file) if path == witness else file

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", opened)
        with pytest.raises(LedgerUnavailable, match="No space left") as refusal:
            pay(any_ledger)
    assert "recorded" not in str(refusal.value)
    assert any_ledger.status("people").used == 0
    pay(any_ledger)
    assert any_ledger.verify().ok


def test_a_witness_that_fails_after_the_commit_says_that_the_charge_stands(tmp_path, monkeypatch):
    ledger, append = funded(url := f"sqlite:///{tmp_path}/ledger.db"), Witness.append
    before = ledger.status("people").used

    def fail(self, file, lines):
        if lines:
            raise LedgerUnavailable("The witness's disk failed.")
        append(self, file, lines)

    monkeypatch.setattr(Witness, "append", fail)
    spend = ("spend", "gaussian", "--noise-multiplier", 10, "--purpose", "x", "--budget", "people")
    ran = dpops_command(*spend, "--ledger", url)
    assert (ran.status, "has recorded this despite the error" in ran.err) == (2, True)
    assert ledger.status("people").used == pytest.approx(2 * before)


@pytest.mark.parametrize(("fault", "status"), [(errno.EIO, 2), (errno.EACCES, 0)])
def test_init_passes_over_a_witness_only_if_it_is_another_user_s(lost, monkeypatch, fault, status):
    (clinic, _), real_open = lost, Path.open
    (clinic.folder / "dpops.lock").unlink()
    (old,) = clinic.ledger_file.parent.glob("*.witness")

    def opened(path, *given, **named):
        if path == old:
            raise OSError(fault, os.strerror(fault))
        return real_open(path, *given, **named)

    monkeypatch.setattr(Path, "open", opened)
    assert clinic("init").status == status
