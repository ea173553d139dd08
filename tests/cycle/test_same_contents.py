"""The same rows never pay twice, whatever their files' names and times."""

import os
import shutil

import duckdb
import pytest

from dpops.data.content_hash import content_hash
from tests.data.deliveries import checked, write_csv
from tests.renewing import deliver, renewing_clinic
from tests.support import ToyClinic


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    clinic = ToyClinic(tmp_path_factory.mktemp("contents") / "clinic").edit("*.csv", "*")
    return clinic.edit("[training]", "[drift]\nshare = 0.1\n[training]").ready(cycles=1)


@pytest.fixture
def clinic(deployed, tmp_path):
    return ToyClinic(tmp_path / "clinic", copy_of=deployed)


def reversed_in_two(file):
    head, *rows = file.read_text().splitlines()
    file.write_text("\n".join([head, *rows[:99:-1]]))
    file.with_name("rest.csv").write_text("\r\n".join([head, *rows[:100]]))


def as_parquet(file):
    duckdb.read_csv(str(file), dtype={"returned": "VARCHAR"}).write_parquet(
        str(file.with_suffix(".parquet"))
    )
    file.unlink()


@pytest.mark.parametrize("rewrite", [os.utime, reversed_in_two, as_parquet])
def test_the_same_rows_pay_for_no_cycle_and_no_drift_check(clinic, rewrite):
    used = clinic.used
    rewrite(clinic.folder / "visits/1.csv")
    for command in (
        ["run"],
        ["stage", "check", "--cycle", "may"],
        ["run", "--cycle", "may"],
        ["drift"],
    ):
        assert clinic(*command, "--json").json["outcome"] == "unchanged", command
    assert clinic.used == used
    assert clinic("run", "--again", "--json").json["outcome"] == "deployed"


@pytest.mark.parametrize("column", range(6))
def test_two_cells_that_change_places_are_new_data(clinic, column):
    file = clinic.folder / "visits/1.csv"
    head, first, *rest = (line.split(",") for line in file.read_text().splitlines())
    other = next(row for row in rest if row[column] != first[column])
    first[column], other[column] = other[column], first[column]
    file.write_text("\n".join(map(",".join, [head, first, *rest])))
    assert clinic("stage", "check", "--json").json["outcome"] == "checked"


def test_going_back_to_an_earlier_delivery_is_free(clinic):
    newer = clinic.add_visits(500)
    assert clinic("run").status == 0
    used = clinic.used
    newer.unlink()
    ran = clinic("run", "--json").json
    assert (ran["outcome"], ran["cycle"], clinic.used) == ("unchanged", "cycle-1", used)
    assert "dpops rollback" in ran["notes"][-1]


def test_without_the_key_names_and_times_decide_with_a_note(clinic):
    (key,) = clinic.ledger_file.parent.glob("*.key")
    assert key.read_bytes().strip() not in clinic.ledger_file.read_bytes()
    key.unlink()
    assert clinic("run", "--json").json["outcome"] == "unchanged"
    os.utime(clinic.folder / "visits/1.csv")
    ran = clinic("stage", "check", "--json").json
    assert (ran["outcome"], "names and times" in ran["notes"][0]) == ("checked", True)


def test_a_drift_check_of_a_copy_gives_the_stored_answer(clinic, tmp_path):
    first = clinic("drift", new := clinic.add_visits(), "--json").json
    again = clinic("drift", shutil.copy(new, tmp_path / "copy.csv"), "--json").json
    assert (first["paid"], again) == (True, first | {"paid": False})


def test_a_trial_and_an_audit_of_the_same_rows_are_free(clinic, tmp_path):
    members, others = clinic.folder / "visits/1.csv", tmp_path / "others.csv"
    head, *rows = members.read_text().splitlines()
    others.write_text("\n".join([head, *(f"x{row}" for row in rows)]))
    spent = [clinic.used]
    for _ in range(2):
        trial = clinic("tradeoff", "--epsilon", 1, "--spend", "--plot", tmp_path / "plot.svg")
        files = "--members", members, "--non-members", others
        audit = clinic("audit", "--model", clinic.serving / "1", *files, "--share", 0.05, "--json")
        assert (trial.status, audit.status) == (0, 0), trial.text + audit.text
        spent.append(clinic.used)
        os.utime(members)
    assert spent[0] < spent[1] == spent[2]


def test_too_few_people_are_not_counted_again_after_a_touch(tmp_path):
    clinic = renewing_clinic(
        tmp_path / "clinic", cycles=2, min_people=10**6, kind=ToyClinic
    ).ready()
    file = deliver(clinic, "few", range(500))
    assert clinic("run").status == 3
    before = clinic("history", "--json").json
    os.utime(file)
    assert (clinic("run").status, clinic("history", "--json").json) == (3, before)


def test_a_touch_between_charging_and_training_does_not_make_a_renewing_budget_pay_again(tmp_path):
    clinic = renewing_clinic(tmp_path / "clinic", cycles=3, min_people=1, kind=ToyClinic).ready()
    file = deliver(clinic, "all", range(4000))
    assert clinic("stage", "charge").status == 0
    os.utime(file)
    assert [clinic("run", "--json").json["outcome"] for _ in "12"] == ["deployed", "unchanged"]


def test_the_hash_that_ledgers_keep_does_not_move(tmp_path):
    columns = {"id": [1, 2], "y": [1, 0], "n": [0.5, ""], "v": ["süd", ""]}
    table = checked([write_csv(tmp_path / "d.csv", columns)], {"n": "number", "v": "category"})
    assert (
        content_hash(table, b"key")
        == "b5498854:241e72bb2d5e41ea0ee5a5661d6fdfb7f0c5bb91de44ca708ab28b4f95036455"
    )


def test_the_order_of_the_date_formats_is_no_change(toy_clinic):
    one, other = 'a = "%Y-%m-%d"\n', 'b = "%d/%m/%Y"\n'
    toy_clinic.edit("[label]", f"[data.dates]\n{one}{other}[label]")
    before = toy_clinic.project.fingerprint("", ())
    assert toy_clinic.edit(one + other, other + one).project.fingerprint("", ()) == before
