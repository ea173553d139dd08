"""PATE's cycles: what teachers may do, where the public rows come from, and what is refused."""

import json

import numpy as np
import pytest

from dpops.learners.pate import teachers
from dpops.learners.pate.student import LABELS
from tests.support import TEACHER, Clinic

OWN = "teacher.py:Teacher"

FAULTY = """
import os

class Teacher(Teacher):
    def fit(self, X, y):
        print("a row:", X[0])
        if len(X) > 6 and X[:, 0].sum() > 8:
            {fault}
        super().fit(X, y)
"""


@pytest.fixture
def clinic(tmp_path):
    return Clinic(tmp_path / "clinic").with_learner("pate")


def with_teacher(clinic, text):
    (clinic.folder / "teacher.py").write_text(text)
    return clinic


def test_the_next_cycle_labels_other_rows_and_keeps_the_earlier_labels(clinic):
    assert clinic.ready(cycles=1).edit("teachers = 40", "teachers = 41")("run").status == 0
    first, second = (json.loads((clinic.serving / v / LABELS).read_text()) for v in ("1", "2"))
    assert second["rows"][:200] == first["rows"]
    assert len(set(second["rows"])) == 400
    stored = {file.name for file in (clinic.serving / "2").rglob("*")}
    assert not [name for name in stored if "teacher" in name or name.endswith(".pkl")]
    assert clinic("run", "--json").json["outcome"] == "unchanged"
    assert "PATE" in clinic("history", "--json").out


@pytest.mark.parametrize("fault", ["raise ValueError(X)", "os._exit(1)"])
def test_a_teacher_that_fails_abstains_in_silence(clinic, capfd, fault):
    ran = with_teacher(clinic, TEACHER + FAULTY.format(fault=fault)).ready()("run")
    assert ran.status == 0, ran.text
    said = ran.text + "".join(capfd.readouterr())
    assert not [word for word in ("a row", "ValueError", "teacher ", "abstain") if word in said]


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        (OWN, "absent.module:Teacher", "ModuleNotFoundError"),
        (OWN, "sklearn.linear_model:Ridge", "must return the classes"),
        (OWN, "sklearn.cluster:KMeans.fit", "must name a class"),
        (OWN, "absent.py:build", "does not exist"),
        ("public.csv", "absent.csv", "neither a file nor the folder"),
        ("public.csv", "visits/1.csv", "protect"),
        ("queries = 200", "queries = 2000", "has 1,000 rows, and a cycle pays for 2,000"),
        ("teachers = 40", "teachers = 3", "little better than chance"),
    ],
)
def test_a_fault_of_form_is_free(clinic, old, new, told):
    clinic.ready().edit(old, new)
    ran = clinic("run")
    assert (ran.status, told in ran.err) == (2, True), ran.text
    assert clinic.edit(new, old).used == 0


def test_a_teacher_that_cannot_run_where_the_cycle_trains_costs_nothing_more(clinic):
    assert clinic.ready()("stage", "charge").status == 0
    (clinic.folder / "teacher.py").write_text("import absent_package")
    assert "ModuleNotFoundError" in clinic("run").err
    assert clinic("history", "--json").json["history"][0]["state"] == "charged"


def test_the_probe_refuses_people_who_would_give_each_teacher_too_few_rows(clinic):
    text = "import sklearn.neighbors as n\nTeacher = lambda: n.KNeighborsClassifier(111)"
    ran = with_teacher(clinic, text).edit("[label]", "probe = true\n[label]").ready()("run")
    assert (ran.status, "the [model] needs 5,550" in ran.out) == (3, True), ran.text


def test_a_teacher_that_hangs_does_not_silence_the_next(clinic, monkeypatch):
    text = """
import signal, time
class Teacher:
    def fit(self, X, y):
        signal.alarm(0)
        time.sleep(X.sum())
    def predict(self, X):
        return [1]
"""
    monkeypatch.setattr(teachers, "TEACHER_SECONDS", 3)
    with teachers.start_teachers(with_teacher(clinic, text).project) as running:
        ballots = [running.ballot(np.array([[s]]), np.zeros(1), np.zeros((1, 1))) for s in (999, 0)]
    assert [ballot.tolist() for ballot in ballots] == [[], [1]]


def test_a_deployed_synthetic_table_can_be_the_public_rows_and_counts_in_the_students_epsilon(
    tmp_path,
):
    clinic = Clinic(tmp_path / "clinic").with_learner("marginals").ready()
    table = clinic("run", "--json").json["model"]
    text = clinic.file.read_text().replace('name = "clinic"', 'name = "student"')
    ridge = "sklearn.linear_model:RidgeClassifier"
    model = f'kind = "pate"\nteacher = "{ridge}"\nteachers = 40\npublic = "serving/clinic"'
    clinic.file.write_text(text.replace('[synthetic]\nmethod = "marginals"', f"[model]\n{model}"))
    ran = clinic.ready()("run", "--json")
    assert ran.json["outcome"] == "deployed", ran.text
    assert ran.json["model"]["figures"]["quality"]["auc"]["value"] > 0.75
    assert ran.json["model"]["epsilon"] > 1.3 * table["epsilon"]
