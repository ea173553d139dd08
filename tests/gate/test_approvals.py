import shutil
from datetime import timedelta

import pytest

from dpops import Blocked
from dpops.gate import gate
from dpops.ledger.tables import now
from dpops.operations.approvals import Decision, record_model_decision
from tests.ledger.admin import back_up
from tests.support import ToyClinic


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    clinic = ToyClinic(tmp_path_factory.mktemp("approvals") / "clinic").set_gate("approvals = 1")
    clinic("init")
    ran = clinic("run", "--json")
    assert (ran.status, ran.json["outcome"]) == (4, "awaiting_approval")
    return clinic


@pytest.fixture
def clinic(template, tmp_path):
    return ToyClinic(tmp_path / "clinic", copy_of=template)


def sign(clinic, verb, name, *more):
    return clinic(verb, "--name", name, "--reason", "Because", *more)


def later(monkeypatch, days):
    monkeypatch.setattr(gate, "now", lambda: now() + timedelta(days=days))


def test_an_approved_model_is_deployed_by_the_next_run_for_free(clinic):
    assert "asserted" in sign(clinic, "approve", "ada").out
    assert clinic("run", "--json").json["outcome"] == "deployed"
    assert (clinic.used, clinic.versions) == (pytest.approx(1 / 3), ["1"])


@pytest.mark.parametrize("name", ["starter", " STARTER "])
def test_whoever_started_the_cycle_cannot_approve_it(clinic, name):
    refused = sign(clinic, "approve", name)
    assert (refused.status, clinic("deploy").status) == (3, 4)
    assert "started this cycle" in refused.err


def test_one_person_counts_once(clinic):
    clinic.set_gate("approvals = 2")
    sign(clinic, "approve", "ada")
    sign(clinic, "approve", "Ada")
    assert clinic("deploy").status == 4
    sign(clinic, "approve", "grace")
    assert clinic("deploy").status == 0


def test_only_listed_people_decide(clinic):
    clinic.set_gate("approvals = 1", 'approvers = ["Ada"]')
    assert sign(clinic, "approve", "grace").status == sign(clinic, "reject", "grace").status == 3
    assert clinic("deploy").status == 4
    sign(clinic, "approve", "ada")
    assert clinic("deploy").status == 0


def test_an_approval_expires_but_not_under_the_serving_model(clinic, monkeypatch):
    sign(clinic, "approve", "ada")
    later(monkeypatch, 8)
    assert "has expired" in clinic("deploy").out
    later(monkeypatch, 6)
    assert clinic("deploy").status == 0
    later(monkeypatch, 80)
    assert clinic("gate", clinic.serving / "1").status == 0


def test_an_approval_is_for_one_digest(clinic, tmp_path):
    sign(clinic, "approve", "ada")
    clinic("deploy")
    altered = shutil.copytree(clinic.serving / "1", tmp_path / "altered")
    (altered / "counts.json").write_text("{}")
    assert clinic("gate", altered).status == 3
    assert clinic("run", "--again").status == 4
    assert clinic.versions == ["1"]


def test_no_approval_overrides_the_gate_or_waits_for_it_to_loosen(clinic):
    clinic.set_gate("approvals = 1", "min_auc = 1.0")
    assert sign(clinic, "approve", "ada").status == 3
    clinic.set_gate("approvals = 1")
    assert clinic("deploy").status == 4


def test_a_rejection_outweighs_approvals_until_its_author_withdraws_it(clinic):
    sign(clinic, "approve", "ada")
    sign(clinic, "reject", "grace")
    assert "grace rejected the model: Because" in clinic("deploy").out
    assert clinic("run").status == 3
    sign(clinic, "approve", "grace")
    assert clinic("deploy").status == 0


def test_an_asserted_name_cannot_withdraw_an_authenticated_rejection(clinic):
    record_model_decision(clinic.project, Decision(False, "ada", "No", "Airflow"))
    sign(clinic, "reject", "ada")
    assert sign(clinic, "approve", "ada").status == clinic("deploy").status == 3


def test_a_policy_can_demand_authenticated_approvals(clinic):
    clinic.set_gate("approvals = 1", "authenticated_only = true")
    with pytest.raises(Blocked, match="only authenticated"):
        record_model_decision(clinic.project, Decision(True, "ada", "Yes"))
    assert record_model_decision(clinic.project, Decision(True, "ada", "Yes", "Airflow")).passed


@pytest.mark.parametrize("arguments", [["--reason", " "], ["--reason", "Yes", "--name", ""], []])
def test_a_decision_needs_a_name_and_a_reason(clinic, arguments):
    assert clinic("approve", "--name", "ada", *arguments).status == 2


def test_loosening_the_policy_needs_the_old_policys_approvals(clinic):
    clinic.set_gate("approvals = 2", 'approvers = ["ada", "grace"]')
    clinic("deploy")
    clinic.set_gate()
    waiting = clinic("deploy")
    assert waiting.status == 4
    assert "approvals from 2 to 0" in waiting.out
    assert sign(clinic, "approve", "edsger", "--policy").status == 3
    sign(clinic, "approve", "ada", "--policy")
    assert clinic("deploy").status == 4
    sign(clinic, "approve", "grace", "--policy")
    assert clinic("deploy").status == 0


def test_an_approved_loosening_does_not_serve_twice(clinic):
    clinic.set_gate()
    sign(clinic, "approve", "ada", "--policy")
    assert clinic.set_gate("approvals = 1")("deploy").status == 4
    assert clinic.set_gate()("deploy").status == 4


@pytest.mark.parametrize(
    "strict",
    ["min_auc = 0.5", "max_attack_auc = 0.59", "approval_days = 1", 'approvers = ["ada"]'],
)
def test_dropping_any_setting_is_a_loosening(clinic, strict):
    clinic.set_gate("approvals = 1", strict)("deploy")
    assert strict.split()[0] + " from" in clinic.set_gate("approvals = 1")("deploy").out


def test_a_starter_cannot_approve_the_gate_away_for_their_own_cycles(clinic):
    clinic.set_gate()
    sign(clinic, "approve", "starter", "--policy")
    waiting = clinic("deploy")
    assert waiting.status == 4
    assert "the older one holds" in waiting.out
    sign(clinic, "approve", "ada")
    assert clinic("deploy").status == 0
    assert clinic("run", "--again").status == 4


def test_each_of_several_rejections_can_be_withdrawn(clinic):
    for verb in ("reject", "approve"):
        assert [sign(clinic, verb, name).status for name in ("starter", "ada")] == [0, 0]
    assert clinic("deploy").status == 0


def test_a_starter_who_withdraws_a_rejection_has_not_approved(clinic):
    sign(clinic, "reject", "starter")
    sign(clinic, "approve", "starter")
    assert clinic("deploy").status == 4


def test_no_new_cycle_is_paid_while_a_model_waits_only_for_a_looser_policy(clinic):
    assert clinic.set_gate("approvals = 1", "min_auc = 1.0")("deploy").status == 3
    clinic.set_gate("approvals = 1", "min_auc = 0.5").add_visits()
    assert "--policy" in clinic("run").out
    assert clinic.used == pytest.approx(1 / 3)


def test_a_cycle_that_could_never_get_its_approvals_is_refused_for_free(tmp_path):
    clinic = ToyClinic(tmp_path / "clinic", people=10)
    refused = clinic.set_gate("approvals = 2", 'approvers = ["Starter", "ann"]').ready()("run")
    assert (refused.status, "Add a name to [gate] approvers" in refused.err) == (2, True)
    assert clinic.used == 0


@pytest.mark.parametrize("listed", [["starter", "ann"], ["starter"]])
def test_a_stranded_model_is_freed_as_its_message_says(clinic, listed):
    needed = f"approvals = {len(listed)}"
    stranded = clinic.set_gate(needed, f"approvers = {listed}")("run")
    assert (stranded.status, "dpops approve --policy" in stranded.text) == (4, True)
    clinic.set_gate(needed, f"approvers = {[*listed, 'bob']}")
    for name in listed:
        assert sign(clinic, "approve", name, "--policy").status == 0
    assert clinic("run").status == 4
    for name in [*listed[1:], "bob"]:
        assert sign(clinic, "approve", name).status == 0
    assert clinic("run", "--json").json["outcome"] == "deployed"
    assert clinic.used == pytest.approx(1 / 3)


def test_a_sole_approver_cannot_approve_the_need_for_approval_away(clinic):
    clinic.set_gate("approvals = 1", 'approvers = ["starter"]')("run")
    assert sign(clinic.set_gate("approvals = 0"), "approve", "starter", "--policy").status == 0
    assert (clinic("run").status, clinic.versions) == (4, [])


def test_a_starter_cannot_become_the_sole_approver_by_striking_the_others_off(clinic):
    for listed in (["starter", "ann"], ["starter"]):
        clinic.set_gate("approvals = 1", f"approvers = {listed}")("run")
    clinic.set_gate("approvals = 1", 'approvers = ["starter", "eve"]')
    assert sign(clinic, "approve", "starter", "--policy").status == 0
    sign(clinic, "approve", "eve")
    assert (clinic("run").status, clinic.versions) == (4, [])


def test_the_approvers_who_remain_can_replace_one_who_was_struck_off(clinic):
    for listed in (["starter", "ann", "bob"], ["starter", "ann"]):
        clinic.set_gate("approvals = 2", f"approvers = {listed}")("run")
    clinic.set_gate("approvals = 2", 'approvers = ["starter", "ann", "cy"]')
    for name in ("starter", "ann"):
        sign(clinic, "approve", name, "--policy")
    for name in ("ann", "cy"):
        sign(clinic, "approve", name)
    assert clinic("run", "--json").json["outcome"] == "deployed"


def test_striking_an_approver_off_does_not_let_a_starter_s_vote_remove_the_approvals(clinic):
    for listed in (["starter", "ann", "bob"], ["starter", "ann"]):
        clinic.set_gate("approvals = 2", f"approvers = {listed}")("run")
    clinic.set_gate("approvals = 0")
    for name in ("starter", "ann"):
        assert sign(clinic, "approve", name, "--policy").status == 0
    assert (clinic("run").status, clinic.versions) == (4, [])


def test_a_rejection_and_a_tighter_policy_outlive_a_restore(clinic):
    sign(clinic, "approve", "ada")
    restore = back_up(clinic.project.ledger_url, clinic.folder)
    sign(clinic, "reject", "bob")
    clinic.set_gate("approvals = 2")("run")
    restore()
    assert clinic("recover", "--reason", "The disk failed").status == 0
    blocked = clinic.set_gate("approvals = 1")("run")
    assert (blocked.status, "bob rejected" in blocked.text) == (3, True)
    assert "dpops approve --policy" in blocked.text
