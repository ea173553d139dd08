import pytest

from dpops.operations import charged_audit
from tests.renewing import Tally, deliver
from tests.support import ToyClinic

PATIENTS = range(4000)


@pytest.fixture
def clinic(tmp_path):
    clinic = ToyClinic(tmp_path / "clinic", people=1)
    deliver(clinic, 1, PATIENTS, "P-{}".format)
    clinic.edit("[training]", "[drift]\nshare = 0.1\n[training]")
    return clinic.edit('dose = "number"', "dose = { range = [0, 1e6] }").ready()


def test_a_listed_person_is_read_by_nothing_that_follows(clinic, monkeypatch, tmp_path):
    tally, listed = Tally(clinic, monkeypatch), tmp_path / "list.csv"
    listed.write_bytes("\ufeffAsked on; Patient \r\nMay;p-3\r\nJune; P-4 \r\n;\r\n".encode())
    assert clinic("stage", "charge").status == 0
    used = clinic.used
    assert clinic("opt-out", " p-1", "P-2", "nobody", "--file", listed).status == 0
    assert clinic.used == used
    others = set(PATIENTS) - {1, 2, 3, 4}

    assert tally("run").json["outcome"] == "deployed"
    assert tally.read == others
    assert tally("drift", deliver(clinic, 2, PATIENTS, "P-{}".format, seed=1)).json["paid"]
    assert tally.read == others

    audited, score_people = set(), charged_audit.score_people
    monkeypatch.setattr(
        charged_audit,
        "score_people",
        lambda *a: audited.update(a[2].columns["dose"]) or score_people(*a),
    )
    files = [deliver(clinic, n, PATIENTS[n::2], "P-{}".format) for n in (0, 1)]
    options = "--members", files[0], "--non-members", files[1], "--share", "0.01"
    assert clinic("audit", "--model", clinic.serving / "1", *options).status in (0, 3)
    assert {5, 7} <= audited <= others


@pytest.mark.parametrize(
    "ids",
    [
        [],
        [""],
        ["1.2E+15"],
        ["10,11"],
        ["101,205"],
        ["101 205"],
        [__file__],
        ["--file", "absent.csv"],
    ],
)
def test_a_list_that_names_nobody_is_refused(clinic, ids):
    assert clinic("opt-out", *ids).status == 2


def test_a_project_that_cannot_apply_the_list_is_told(clinic):
    assert clinic("opt-out", "P-1").status == 0
    ran = clinic.edit("cycles = 3", 'cycles = 3\nids = "insurance number"')("run")
    assert (ran.status, "opted out" in ran.err, clinic.used) == (2, True, 0)
    clinic.edit('person = "patient"', "one_row_per_person = true")
    assert "opted out" in clinic("stage", "check", "--json").json["notes"][0]
