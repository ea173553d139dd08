import shutil

import pytest

import dpops
from dpops.ledger.ledger import database_of
from tests.ledger.admin import funded, sql
from tests.support import ToyClinic, dpops_command


def done(ran):
    assert ran.status == 0, ran.text
    return ran


def folder_digest(ran):
    return ran.json["model"]["digest"]


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    """On SQLite, with one model deployed, and backups from after two of its stages."""
    clinic = ToyClinic(tmp_path_factory.mktemp("ledger") / "clinic").ready()
    for stage in ("charge", "train"):
        done(clinic("stage", stage, "--cycle", "June"))
        shutil.copy(clinic.ledger_file, clinic.folder / f"{stage}.db")
    done(clinic("run"))
    return clinic


def test_a_project_starts_on_postgres(clinic, postgres, monkeypatch):
    monkeypatch.setenv("DPOPS_LEDGER", postgres.new_database())
    assert postgres.password not in done(clinic("init")).text
    assert clinic.used == 0
    assert not clinic.ledger_file.exists()
    monkeypatch.setenv("DPOPS_LEDGER", postgres.new_database())
    assert "dpops.lock names one" in clinic("init").err


def test_a_project_moves_to_postgres_and_goes_on_there(deployed, postgres, tmp_path, monkeypatch):
    clinic, url = ToyClinic(tmp_path / "clinic", copy_of=deployed), postgres.new_database()
    reports = [("status", "--json"), ("history", "--json"), ("verify", "--json"), ("metrics",)]
    before = [done(clinic(*report)).out for report in reports]
    assert postgres.password not in done(clinic("copy", url)).text
    assert "has moved to" in clinic("run").err

    dpops.Ledger.create(other := postgres.new_database())
    monkeypatch.setenv("DPOPS_LEDGER", other)
    assert "dpops.lock names" in clinic("status").err
    monkeypatch.setenv("DPOPS_LEDGER", url)
    after = [done(clinic(*report)).out for report in reports]
    assert after[:3] == before[:3]
    assert series(after[3]) == series(before[3])

    waiting = clinic.set_gate("approvals = 1")("run", "--again", "--json")
    assert waiting.status == 4, waiting.text
    assert 'reason="approval' in done(clinic("metrics")).out
    monkeypatch.setenv("DPOPS_USER", "officer")
    done(clinic("approve", folder_digest(waiting), "--reason", "Looks right"))
    assert done(clinic("run", "--json")).json["outcome"] == "deployed"
    done(clinic("approve", "1", "--reason", "Still right"))
    shutil.rmtree(clinic.serving / "1")
    done(clinic("rollback"))
    done(clinic("gate", clinic.serving / "3"))
    assert clinic.versions == ["2", "3"]
    assert clinic.used == pytest.approx(2 / 3)
    for command in ("history", "plan", "metrics", "verify"):
        assert postgres.password not in done(clinic(command)).text
    done(clinic("report", "--output", tmp_path / "report.html"))
    page = (tmp_path / "report.html").read_text()
    assert "Looks right" in page
    assert postgres.password not in page


def series(metrics):
    return {line.rpartition(" ")[0] for line in metrics.splitlines()}


def test_a_restore_stops_everything_and_a_lost_model_is_not_trained_for_free(deployed, tmp_path):
    clinic = ToyClinic(tmp_path / "clinic", copy_of=deployed)
    used = clinic.used
    shutil.copy(clinic.folder / "charge.db", clinic.ledger_file)
    for command in (["run"], ["status"], ["gate", clinic.serving / "1"]):
        ran = clinic(*command)
        assert (ran.status, "dpops recover" in ran.text) == (3, True), ran.text
    assert clinic("verify").status == 3

    done(clinic("recover", "--reason", "The disk failed"))
    assert clinic.used == used
    done(clinic("verify"))
    assert clinic("run", "--cycle", "June").status != 0
    assert (clinic.used, clinic.versions) == (used, ["1"])
    assert done(clinic("run", "--json")).json["outcome"] == "deployed"
    assert (clinic.used, clinic.versions) == (pytest.approx(2 * used), ["1", "2"])


def test_a_lost_measurement_comes_back_and_is_not_made_again(deployed, tmp_path):
    clinic = ToyClinic(tmp_path / "clinic", copy_of=deployed)
    shutil.copy(clinic.folder / "train.db", clinic.ledger_file)
    recovered = done(clinic("recover", "--reason", "The disk failed", "--json")).json
    assert recovered == {"charges": 0, "new_witness": False, "gaps": []}
    assert clinic("run", "--json").json["outcome"] == "deployed"
    verdicts = [one("gate", clinic.serving / "1", "--json").json for one in (clinic, deployed)]
    assert verdicts[0] == verdicts[1]
    assert clinic.used == deployed.used


@pytest.mark.parametrize(
    ("statement", "status"),
    [
        ("UPDATE entries SET block = 'train'", 3),
        ("UPDATE entries SET curve = 'no JSON'", 3),
        ("UPDATE charges SET at = 'never'", 3),
        ("DROP TABLE links", 2),
        ("DELETE FROM ledger_identity", 2),
        ("DELETE FROM alembic_version", 2),
    ],
)
def test_a_damaged_ledger_gets_a_message(tmp_path, statement, status):
    sql(funded(url := f"sqlite:///{tmp_path}/ledger.db"), statement, guarded=False)
    ran = dpops_command("verify", "--ledger", url)
    assert (ran.status, "backup" in ran.text) == (status, True), ran.text
    assert dpops_command("recover", "--ledger", url, "--reason", "Try").status == 2


def test_verify_names_what_is_wrong_with_its_input(tmp_path):
    url = f"sqlite:///{tmp_path}/ledger.db"
    witness = database_of(funded(url)).witness.log.file
    witness.unlink()
    witness.mkdir()
    for address, cause in {
        "ledger.db": "must name",
        f"{url}x": "no ledger",
        f"sqlite:///{tmp_path}": "cannot be used",
        f"sqlite:///{tmp_path}/{'long' * 99}": "too long",
        f"{url}?mode=ro": "no option",
        url: "Is a directory",
    }.items():
        ran = dpops_command("verify", "--ledger", address)
        assert (ran.status, cause in ran.err) == (2, True), ran.text
