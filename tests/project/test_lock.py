import json
import shutil

import pytest

from tests.support import ToyClinic


@pytest.fixture
def clinic(tmp_path):
    return ToyClinic(tmp_path / "clinic", people=50)


@pytest.fixture
def second(clinic, tmp_path):
    clinic.ready()
    other = ToyClinic(tmp_path / "other", people=50)
    return other.edit(
        'name = "clinic"', f'name = "other"\nledger = "sqlite:///{clinic.ledger_file}"'
    )


@pytest.mark.parametrize("command", ["run", "status", "history", "deploy", "rollback", "metrics"])
def test_no_command_but_init_makes_a_ledger(clinic, command):
    ran = clinic(command)
    assert (ran.status, "dpops init" in ran.err) == (2, True)
    assert not clinic.ledger_file.exists()


@pytest.mark.parametrize("command", ["init", "run", "status", "plan"])
def test_a_clone_without_the_ledger_cannot_start_from_zero(clinic, command):
    shutil.rmtree(clinic.ready().ledger_file.parent)
    ran = clinic(command)
    assert (ran.status, "DPOPS_LEDGER" in ran.err) == (2, True)
    assert not clinic.ledger_file.exists()


@pytest.mark.parametrize("command", ["init", "run", "status"])
def test_another_ledger_is_refused(clinic, ledger, tmp_path, monkeypatch, command):
    clinic.ready()
    monkeypatch.setenv("DPOPS_LEDGER", f"sqlite:///{tmp_path}/ledger.db")
    ran = clinic(command)
    assert (ran.status, "but dpops.lock names" in ran.err) == (2, True)


@pytest.mark.parametrize("content", [b"", b"not a ledger" * 100])
@pytest.mark.parametrize("name", ["dpops.lock", ".dpops/ledger.db"])
def test_a_damaged_lock_or_ledger_is_refused(clinic, name, content):
    (clinic.ready().folder / name).write_bytes(content)
    ran = clinic("init")
    assert (ran.status, "restore it" in ran.err.lower()) == (2, True)


def test_init_twice_changes_nothing_and_restores_a_lost_lock(clinic):
    lock = clinic.ready().folder / "dpops.lock"
    written = lock.read_text()
    lock.unlink()
    assert clinic("init", "--json").json["created"] is False
    assert lock.read_text() == written


@pytest.mark.parametrize("command", ["init", "run", "plan"])
@pytest.mark.parametrize(
    "edit", [("epsilon = 8.0", "epsilon = 9.0"), ("1e-6", "1e-5"), ('"patients"', '"fresh"')]
)
def test_editing_the_budget_never_changes_it(clinic, command, edit):
    ran = clinic.ready().edit(*edit)(command)
    assert (ran.status, "Change it back" in ran.err) == (2, True)


def test_a_second_project_spends_the_same_budget(clinic, second):
    assert second("init", "--json").json["created"] is False
    assert second("stage", "charge").status == 0
    assert clinic.used == pytest.approx(1 / 3, abs=1e-3)


def test_a_second_project_must_name_the_same_limit(second):
    assert second.edit("epsilon = 8.0", "epsilon = 9.0")("init").status == 2
    assert not (second.folder / "dpops.lock").exists()


@pytest.mark.parametrize("person", ['person = "dose"', "one_row_per_person = true"])
def test_people_known_otherwise_are_charged_in_all_blocks(clinic, second, person):
    second.edit('dose = "number"\n', "").edit('person = "patient"', person).ready()
    assert second("stage", "charge").status == 0
    (payment,) = clinic("history", "--json").json["history"]
    assert all("(all)" in mechanism for mechanism in payment["mechanisms"])
    assert payment["used"] == pytest.approx(1 / 3, abs=1e-3)


def test_a_rationale_added_after_init_is_recorded_once_and_reported(clinic, tmp_path):
    def reported():
        assert clinic("report", "-o", tmp_path / "report.html").status == 0
        return json.loads((tmp_path / "report.json").read_text())["rationale"]

    clinic.ready()
    assert reported() == ""
    clinic.edit("[budget]", '[budget]\nrationale = "The assessment allows it."')
    assert "new rationale" in clinic("init").text
    assert "new rationale" not in clinic("init").text
    assert reported() == "The assessment allows it."
    assert (clinic.used, clinic("verify").status) == (0, 0)
