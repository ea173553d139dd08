import json
import re

import pytest

from dpops.ledger import cycles, models
from dpops.project import lock
from tests.long.workers import run_two
from tests.renewing import deliver
from tests.support import Clinic

pytestmark = pytest.mark.long


@pytest.fixture
def charged(tmp_path):
    """Everyone has two rows, in two files, and their id is spelt in two ways."""
    clinic = Clinic(tmp_path / "clinic", people=1)
    deliver(clinic, 1, range(4000))
    deliver(clinic, 2, range(4000), "00{}".format, seed=1)
    clinic.edit("[training]", "[model]\nhidden = [8]\n[training]\nclip_norm = 0.5").ready()
    assert clinic("stage", "charge").status == 0
    return clinic


def stored_audit(clinic):
    with lock.open_ledger(clinic.project).read() as session:
        model = models.of_cycle(session, cycles.last(session, "clinic"))
        return model and models.training_audit(model)


def test_a_lost_worker_is_a_free_retry_and_two_train_as_one(charged):
    used = charged.used
    (status, said), _ = run_two(charged.folder, "dies")
    assert (status, "A worker was lost" in said) == (2, True), said
    assert stored_audit(charged) is None

    ended = run_two(charged.folder)
    assert [status for status, _ in ended] == [0, 0], ended
    first, second = (json.loads(printed)["model"] for _, printed in ended)
    assert first == second
    assert charged.used == used

    one, other = (json.loads((charged.folder / f"{i}.json").read_text()) for i in range(2))
    assert not set(one) & set(other)
    assert all(len(rows) == 2 * len(set(rows)) > 2600 for rows in (one, other))
    assert 3000 < len({*one, *other}) < 3400

    audit = stored_audit(charged)
    assert all(check.passed for check in [*audit.direct, *audit.canaries])
    scale = next(check.detail for check in audit.direct if check.name == "noise scale")
    # Over 10,000 draws or more, 4% is more than five standard errors.
    assert float(re.search(r"is (\S+) times", scale)[1]) == pytest.approx(1, abs=0.04)

    assert charged("run", "--json").json["outcome"] == "deployed"
    assert (
        charged("history", "--json").json["history"][0]["measurement"]["quality"]["auc"]["value"]
        > 0.75
    )
    assert charged.used == used


def test_the_direct_checks_catch_a_fault_in_the_second_worker_alone(charged):
    assert run_two(charged.folder, "neither noise nor clipping")[0][0] == 0
    failed = {check.name for check in stored_audit(charged).direct if check.passed is False}
    assert {"noise scale", "sensitivity"} <= failed
    assert charged("run").status == 3


def test_workers_with_different_settings_refuse_together(charged):
    other = charged.file.read_text().replace("clip_norm = 0.5", "clip_norm = 50")
    (charged.folder / "other.toml").write_text(other)
    for status, said in run_two(charged.folder, "other file"):
        assert (status, "The workers differ" in said) == (2, True), said


@pytest.mark.parametrize("config", ["", "{}", '{"cluster": {"worker": ["a:1"]}, "task": 3}'])
def test_a_worker_needs_its_place_in_a_cluster(charged, monkeypatch, config):
    monkeypatch.setenv("TF_CONFIG", config)
    ran = charged("worker")
    assert (ran.status, "TF_CONFIG" in ran.err) == (2, True)
