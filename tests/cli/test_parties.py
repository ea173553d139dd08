import errno
import os

import pytest

from dpops.targets.artifact import Artifact
from tests.support import ToyClinic, dpops_command

LAB = '[bold]"Lab"'


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    """Version 2 is a warm start from version 1."""
    clinic = ToyClinic(tmp_path_factory.mktemp("parties") / "clinic")
    clinic.edit("[label]", 'source = "visits"\n\n[label]').ready(cycles=2)
    for party, epsilon in ((LAB, 8), ("vendor", 5)):
        assert clinic("allow", party, "--epsilon", epsilon, "--reason", "Contract").status == 0
    return clinic


@pytest.fixture
def clinic(template, tmp_path):
    return ToyClinic(tmp_path / "clinic", copy_of=template)


def received(clinic):
    (table,) = clinic("parties", "--json").json["budgets"]
    return {party["name"]: party["epsilon"] for party in table["parties"]}


def test_a_shared_model_costs_its_own_epsilon_once(clinic, tmp_path):
    cold, warm = (paid["model_epsilon"] for paid in clinic("history", "--json").json["history"])
    used = clinic.used
    for version, party, folder in ((2, LAB, "a"), (2, LAB, "a"), (1, LAB, "b"), (1, "Vendor", "c")):
        ran = clinic("share", version, "--with", party, "--to", tmp_path / folder)
        assert ran.status == 0, ran.text
        assert clinic("gate", tmp_path / folder).status == 0
    assert received(clinic) == {LAB: pytest.approx(warm), "vendor": pytest.approx(cold)}
    assert (clinic.used, cold < warm) == (used, True)
    ran = clinic("parties", "--together", "vendor", "--together", LAB, "--json")
    (table,) = ran.json["budgets"]
    assert table["sources"] == ["visits"]
    assert table["together"] == [{"parties": [LAB, "vendor"], "epsilon": pytest.approx(warm)}]
    assert f"{LAB} + vendor" in clinic("parties").out
    assert f"for {LAB}, vendor" in clinic("history").out
    assert clinic("verify").status == 0


def test_a_refused_share_writes_nothing_and_costs_nothing(clinic, tmp_path):
    def share(version, party):
        return clinic("share", version, "--with", party, "--to", tmp_path / "out").status

    assert (share(2, "vendor"), share(1, "stranger"), share(9, LAB)) == (3, 2, 2)
    assert clinic("reject", "--name", "Ada", "--reason", "No").status in (0, 3)
    assert share(2, LAB) == 3
    clinic.set_gate("min_auc = 0.999")
    assert share(1, LAB) == 3
    assert not (tmp_path / "out").exists()
    assert received(clinic) == {LAB: 0, "vendor": 0}


def test_a_folder_that_cannot_take_the_model_costs_nothing(clinic, tmp_path, monkeypatch):
    for place in (clinic.file, clinic.file / "model", clinic.folder):
        assert clinic("share", 1, "--with", LAB, "--to", place).status == 2

    def full(_size):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        real = os.urandom
        patch.setattr(os, "urandom", lambda size: full(size) if size > 1000 else real(size))
        ran = clinic("share", 1, "--with", LAB, "--to", tmp_path / "out")
    assert (ran.status, "No space" in ran.err, list(tmp_path.glob("out/*"))) == (2, True, [])
    assert received(clinic) == {LAB: 0, "vendor": 0}


def test_the_charge_is_committed_before_any_of_the_model_is_written(clinic, tmp_path, monkeypatch):
    folder, unpack, seen = tmp_path / "out", Artifact.unpack, []

    def interrupted(artifact, place):
        if place == folder:
            seen.append((list(folder.iterdir()), received(clinic)[LAB] > 0))
        unpack(artifact, place)
        if place == folder and len(seen) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(Artifact, "unpack", interrupted)
    assert clinic("share", 1, "--with", LAB, "--to", folder).status != 0
    assert clinic("share", 1, "--with", LAB, "--to", folder).status == 0
    assert seen == [([], True)] * 2


def test_a_misspelt_party_is_refused_and_a_ledger_will_do_for_a_project(clinic):
    ran = clinic("parties", "--together", "vendor", "--together", "vendr")
    assert (ran.status, '"vendor"' in ran.err) == (2, True)
    account = ("--ledger", clinic.project.ledger_url, "--budget", "patients")
    assert dpops_command("allow", "new", "--epsilon", 1, "--reason", "R", *account).status == 0
    assert "1, 0.0% used" in dpops_command("parties", *account).out
