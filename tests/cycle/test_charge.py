import pytest

from dpops.cycle.allocation import limit_for, plan_cycle
from dpops.ledger.blocks import Spend
from dpops.ledger.charges import cost_of
from tests.support import ToyClinic

THIRD = pytest.approx(1 / 3, abs=1e-3)


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    return ToyClinic(tmp_path_factory.mktemp("opening") / "clinic").ready(cycles=1)


@pytest.fixture
def clinic(deployed, tmp_path):
    return ToyClinic(tmp_path / "clinic", copy_of=deployed)


@pytest.mark.parametrize("cycles", [1, 2, 3, 7, 12, 49, 365, 1000])
def test_exactly_the_planned_cycles_fit(tmp_path, cycles):
    clinic = ToyClinic(tmp_path, people=1).edit("cycles = 3", f"cycles = {cycles}").ready()
    assert clinic("status", "--json").json["budgets"][0]["cycles_left"] == cycles
    project = clinic.project
    limit = limit_for(project)
    for blocks, ranges in ((True, 0), (True, 9), (False, 1)):
        cost = cost_of(plan_cycle(project, limit, blocks=blocks, ranges=ranges).entries)
        spend = Spend({}).plus(list(cost.by_block.items()) * cycles)
        assert spend.within(limit)
        assert not spend.plus(cost.by_block.items()).within(limit)
        assert spend.epsilon(limit.delta) <= limit.epsilon


def test_nothing_changed_so_nothing_is_spent(clinic):
    clinic.edit("Flag generated", "Find generated").set_gate("min_auc = 0.5")
    for arguments in ([], ["--cycle", "march"], ["--cycle", "march"]):
        ran = clinic("run", "--json", *arguments)
        assert (ran.status, ran.json["outcome"]) == (0, "unchanged")
    assert (clinic.used, clinic.versions) == (THIRD, ["1"])


@pytest.mark.parametrize(
    "change",
    [
        lambda clinic: clinic.add_visits(5),
        lambda clinic: clinic.edit("steps = 40", "steps = 41"),
    ],
    ids=["new file", "setting"],
)
def test_a_change_starts_a_new_cycle(clinic, change):
    change(clinic)
    assert clinic("stage", "check", "--json").json["outcome"] == "checked"
    assert clinic.used == THIRD


def test_a_key_pays_once_whatever_has_changed(clinic):
    clinic.add_visits(5)
    ran = clinic("run", "--cycle", "cycle-1", "--again", "--json")
    assert (ran.json["outcome"], clinic.used, clinic.versions) == ("deployed", THIRD, ["1"])


def test_cycles_deploy_until_the_budget_blocks_before_reading_anything(clinic):
    assert clinic("stage", "charge", "--again", "--cycle", "april").status == 0
    assert "Resuming" in clinic("run", "--cycle", "may").out
    assert clinic.used == pytest.approx(2 / 3, abs=1e-3)
    assert clinic("run", "--again").status == 0
    (clinic.folder / "visits/2.csv").write_text("not even a table")
    ran = clinic("run", "--json")
    assert (ran.status, ran.json["outcome"], ran.json["model"]) == (3, "blocked", None)
    assert "Version 3 stays deployed" in ran.json["reasons"][0]
    assert clinic.versions == ["1", "2", "3"]
    assert clinic("status", "--json").json["budgets"][0]["epsilon_spent"] <= 8
    blocked = 'dpops_blocked{budget="patients",project="clinic",reason="exhausted"} 1.0'
    assert blocked in clinic("metrics").out


def test_a_paid_cycle_cannot_switch_to_other_ids(clinic):
    clinic("stage", "charge", "--again")
    ran = clinic.edit('person = "patient"', "one_row_per_person = true")("run")
    assert (ran.status, "back until the cycle has finished" in ran.err) == (2, True)


def test_a_rehearsal_needs_no_data_or_ledger_and_leaves_nothing(tmp_path):
    clinic = ToyClinic(tmp_path, people=1).set_gate("min_auc = 0.99", "approvals = 2")
    (tmp_path / "visits/1.csv").unlink()
    ran = clinic("run", "--rehearse", "--json")
    assert (ran.status, ran.json["rehearsal"]) == (0, True)
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["dpops.toml", "visits"]
