import csv

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import entropy
from sklearn.metrics import roc_auc_score

import dpops
from dpops.learners.saved_model.backend import keras
from tests.support import Clinic, dpops_command


@pytest.fixture
def losses(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def audit(members, non_members, *more):
        for name, values in (("in.csv", members), ("out.csv", non_members)):
            (tmp_path / name).write_text("".join(f"{value}\n" for value in ["loss", *values]))
        return dpops_command("audit", "--members", "in.csv", "--non-members", "out.csv", *more)

    return audit


@pytest.mark.parametrize("digits", [0, 2, 15])
def test_the_exact_auc_is_scikit_learns(losses, tmp_path, digits):
    random = np.random.default_rng(0)
    members, others = (1 + 1e-9 ** (digits > 2) * random.normal(m, 1, 700) for m in (0, 1))
    members, others = members.round(digits), others.round(digits)[:500]
    ran = losses(members, others, "--exact", "--json")
    truth = roc_auc_score([1] * 700 + [0] * 500, -np.concatenate([members, others]))
    assert ran.json["auc"] == pytest.approx(truth, abs=1e-12)
    assert (ran.status, ran.json["verdict"], ran.json["private"]) == (3, "fail", False)
    assert ran.json["epsilon_lower_bound"] > 0.5
    assert sorted(file.name for file in tmp_path.iterdir()) == ["in.csv", "out.csv"]


def test_tied_scores_give_one_half_and_the_output_says_that_it_is_not_private(losses):
    ran = losses([0.3] * 900, [0.3] * 400, "--exact")
    assert ran.status == 0
    assert "AUC is 0.500" in ran.out
    assert "Not private" in ran.out


@pytest.mark.parametrize("people", [1, 8, 40])
def test_too_few_people_are_inconclusive(losses, people):
    assert losses([1] * people, [1] * people, "--exact", "--json").json["verdict"] == "inconclusive"


def test_searching_thresholds_finds_no_leak_in_one_distribution():
    random = np.random.default_rng(0)
    found = [dpops.run_audit(*random.normal(size=(2, 1000)), exact=True) for _ in range(200)]
    assert np.mean([audit.epsilon_lower_bound > 0 for audit in found]) <= 0.05


@pytest.mark.parametrize(
    ("members", "more", "cause"),
    [
        ([1, 2], [], "--exact"),
        ([1, "secret"], ["--exact"], 'line 3, column "loss"'),
        ([1, "nan"], ["--exact"], "line 3"),
        ([], ["--exact"], "no rows"),
        ([1], ["--exact", "--delta", "nan"], "delta"),
        ([1], ["--exact", "--model", "."], "not a SavedModel"),
    ],
)
def test_bad_input_is_refused(losses, members, more, cause):
    ran = losses(members, [1, 2], *more)
    assert ran.status == 2
    assert cause in ran.err
    assert "secret" not in ran.text


def test_another_tools_model_that_memorised_its_rows_fails(tmp_path):
    keras.utils.set_random_seed(0)
    random = np.random.default_rng(0)
    x, y = random.normal(size=(600, 100)).astype(np.float32), random.integers(0, 8, 600)
    model = keras.Sequential([keras.Input((100,)), keras.layers.Dense(8)])
    model.compile(keras.optimizers.Adam(0.1), keras.losses.SparseCategoricalCrossentropy(True))
    model.fit(x[:300], y[:300], batch_size=300, epochs=30, verbose=0)
    model.export(tmp_path / "model", verbose=False)
    files = tmp_path / "in.csv", tmp_path / "out.csv"
    for file, rows in zip(files, np.split(np.column_stack([y, x]), 2), strict=True):
        with file.open("w", newline="") as text:
            csv.writer(text).writerows([["y", *(f"x{i}" for i in range(100))], *rows])
    found = dpops.run_audit(*files, model=tmp_path / "model", label="y", exact=True)
    by_name = {attack.name: attack.auc.value for attack in found.attacks}
    assert (found.verdict, len(found.by_class)) == ("fail", 8)
    assert min(by_name["loss"], by_name["calibrated"]) > 0.9
    chances, is_member = softmax(np.float64(model(x)), axis=1), np.arange(600) < 300
    for name, score in (
        ("confidence", chances.max(axis=1)),
        ("entropy", -entropy(chances, axis=1)),
    ):
        assert by_name[name] == pytest.approx(roc_auc_score(is_member, score), abs=0.01)


def test_a_paid_models_audit_is_charged_once_and_an_exact_one_never(tmp_path):
    clinic = Clinic(tmp_path / "clinic").with_learner("boosted").ready(cycles=1)
    others = clinic.add_visits(8000).rename(tmp_path / "others.csv")
    given = ["--members", clinic.folder / "visits/1.csv", "--non-members", others, "--json"]
    paid = [*given, "--model", clinic.serving / "1"]

    assert clinic("audit", *paid, "--exact").json["private"] is False
    assert "--share" in clinic("audit", *paid).err
    assert clinic("audit", *paid, "--share", "0.9").status == 3
    assert "--exact" in clinic("audit", *given, "--model", tmp_path, "--share", "0.1").err
    assert clinic.used == pytest.approx(1 / 3)

    first, second = (clinic("audit", *paid, "--share", "0.1").json for _ in range(2))
    assert first == second
    assert (first["verdict"], first["private"]) == ("pass", True)
    assert clinic.used == pytest.approx(1 / 3 + 0.1)
    assert clinic("history", "--json").json["history"][0]["measurement"]["quality"]


def test_swapped_files_do_not_pass(losses):
    ran = losses(range(1000, 2000), range(1000), "--exact", "--json")
    assert (ran.json["verdict"], ran.json["auc"]) == ("inconclusive", 0)


def test_a_file_with_one_label_is_refused_before_the_audit_is_paid(toy_clinic, tmp_path):
    clinic = toy_clinic.ready(cycles=1)
    used, others = clinic.used, clinic.add_visits(8000).rename(tmp_path / "others.csv")
    others.write_text(others.read_text().replace(",yes", ",no"))
    files = "--members", clinic.folder / "visits/1.csv", "--non-members", others
    ran = clinic("audit", *files, "--model", clinic.serving / "1", "--share", "0.1")
    assert (ran.status, 'never holds "yes"' in ran.err, clinic.used) == (2, True, used)
