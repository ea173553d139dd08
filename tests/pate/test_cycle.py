"""PATE's cycles: what teachers may do, where the public rows come from, and what is refused."""

import json

import pytest

from dpops.learners.pate.student import LABELS
from tests.support import TEACHER, Clinic

OWN_TEACHER = """
import os
import numpy as np
from sklearn.linear_model import RidgeClassifier

class Teacher(RidgeClassifier):
    def fit(self, X, y):
        print("a row:", X[0])
        real = len(X) != 100 or list(y[:4]) != [0, 1, 0, 1]
        if real and X[:, 0].sum() > 8:
            {fault}
        return super().fit(X, y)
"""


@pytest.fixture
def clinic(tmp_path):
    return Clinic(tmp_path / "clinic").with_learner("pate")


def with_teacher(clinic, text):
    (clinic.folder / "teacher.py").write_text(text)
    return clinic.edit(TEACHER, "teacher.py:Teacher")


def test_the_next_cycle_labels_other_rows_and_keeps_the_earlier_labels(clinic):
    clinic.ready(cycles=2)
    first, second = (json.loads((clinic.serving / v / LABELS).read_text()) for v in ("1", "2"))
    assert second["rows"][:200] == first["rows"]
    assert len(set(second["rows"])) == 400
    stored = {file.name for file in (clinic.serving / "2").rglob("*")}
    assert not [name for name in stored if "teacher" in name or name.endswith(".pkl")]
    assert clinic("run", "--json").json["outcome"] == "unchanged"
    assert "PATE" in clinic("history", "--json").out


@pytest.mark.parametrize("fault", ["raise ValueError(X)", "os._exit(1)"])
def test_a_teacher_that_fails_abstains_in_silence(clinic, capfd, fault):
    ran = with_teacher(clinic, OWN_TEACHER.format(fault=fault)).ready()("run")
    assert ran.status == 0, ran.text
    said = ran.text + "".join(capfd.readouterr())
    assert not [word for word in ("a row", "ValueError", "teacher ", "abstain") if word in said]


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        (TEACHER, "absent.module:Teacher", "ModuleNotFoundError"),
        (TEACHER, "sklearn.linear_model:Ridge", "must return the classes"),
        (TEACHER, "sklearn.cluster:KMeans.fit", "must name a class"),
        (TEACHER, "absent.py:build", "does not exist"),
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


def test_a_deployed_synthetic_table_can_be_the_public_rows_and_counts_in_the_students_epsilon(
    tmp_path,
):
    clinic = Clinic(tmp_path / "clinic").with_learner("marginals").ready()
    table = clinic("run", "--json").json["model"]
    text = clinic.file.read_text().replace('name = "clinic"', 'name = "student"')
    model = f'kind = "pate"\nteacher = "{TEACHER}"\nteachers = 40\npublic = "serving/clinic"'
    clinic.file.write_text(text.replace('[synthetic]\nmethod = "marginals"', f"[model]\n{model}"))
    ran = clinic.ready()("run", "--json")
    assert ran.json["outcome"] == "deployed", ran.text
    assert ran.json["model"]["figures"]["quality"]["auc"]["value"] > 0.75
    assert ran.json["model"]["epsilon"] > 1.3 * table["epsilon"]
