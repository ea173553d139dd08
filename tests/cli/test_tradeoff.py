from xml.etree import ElementTree

import pytest

from tests.toy_learner import ToyLearner


@pytest.fixture(autouse=True)
def _plots_stay_in_the_test(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_public_file_is_free_and_has_a_baseline(clinic, tmp_path):
    public = clinic.add_visits().rename(tmp_path / "public.csv")
    ran = clinic("tradeoff", "--public", public, "--epsilon", 8, "--epsilon", 0.05, "--json")
    low, high, baseline = ran.json["trials"]
    assert [trial["epsilon"] for trial in (low, high, baseline)] == [0.05, 8, None]
    assert baseline["quality"]["value"] > 0.8
    assert high["quality"]["value"] == pytest.approx(baseline["quality"]["value"], abs=0.04)
    assert "no privacy" in ElementTree.parse(tmp_path / "tradeoff.svg").getroot().itertext()
    assert not clinic.ledger_file.exists()


def test_a_protected_file_cannot_be_called_public(clinic):
    assert "protected" in clinic("tradeoff", "--public", clinic.folder / "visits/1.csv").err


def test_every_trial_on_protected_data_is_charged_once_and_none_can_ship(toy_clinic):
    trials = ["--epsilon", 1, "--epsilon", 2, "--json"]
    assert "--spend" in toy_clinic.ready()("tradeoff", *trials).err
    assert toy_clinic("tradeoff", *trials, "--epsilon", 9, "--spend").status == 3
    assert toy_clinic.used == 0

    first = toy_clinic("tradeoff", *trials, "--spend").json["trials"]
    used, paid = toy_clinic.used, toy_clinic("history", "--json").json["history"]
    assert [trial["epsilon"] for trial in first] == [1, 2]
    assert [each["model_epsilon"] for each in paid] == pytest.approx([1, 2], rel=0.06)
    assert toy_clinic("tradeoff", *trials).json["trials"] == first
    assert toy_clinic.used == used > 0
    assert toy_clinic("rollback", paid[0]["digest"]).status == 3


def test_an_interrupted_trial_is_not_paid_again_when_the_files_change(toy_clinic, monkeypatch):
    trial = ["tradeoff", "--epsilon", 1, "--spend"]
    with monkeypatch.context() as patch:
        patch.setattr(ToyLearner, "fit", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            toy_clinic.ready()(*trial)
    used = toy_clinic.used
    toy_clinic.add_visits()
    assert toy_clinic(*trial).status == 0
    assert toy_clinic.used == used > 0
