"""A small generated project, and the command line run in this process."""

import csv
import io
import json
import shutil
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from unittest import mock

import numpy as np

from dpops.cli import main
from dpops.project.project import Project

# Least squares, which starts much sooner than one of scikit-learn's classifiers does.
TEACHER = """\
import numpy as np

class Teacher:
    def fit(self, X, y):
        self.weights = np.linalg.solve(X.T @ X + np.eye(X.shape[1]), X.T @ (y - 0.5))

    def predict(self, X):
        return X @ self.weights > 0
"""
SYNTHETIC = ("marginals", "deep")
# The limit is loose and the population large for it, so that no audit is inconclusive by chance.
PROJECT = """\
name = "clinic"
purpose = "Flag generated patients"

[data]
path = "visits/*.csv"
person = "patient"
missing = ["?"]

[label]
column = "returned"
positive = "yes"

[features]
age = { range = [18, 90] }
dose = "number"
plan = { values = ["basic", "full"] }
ward = "category"

[budget]
name = "patients"
epsilon = 8.0
delta = 1e-6
cycles = 3

[training]
steps = 40
sampling_rate = 0.1
learning_rate = 0.1

[gate]
max_attack_auc = 0.6
"""


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def text(self):
        return self.out + self.err


def dpops_command(*arguments):
    out, err = io.StringIO(), io.StringIO()
    argv = ["dpops", *map(str, arguments)]
    with mock.patch.object(sys, "argv", argv), redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as exit_:
            return Ran(exit_.code or 0, out.getvalue(), err.getvalue())
    raise AssertionError("the command line always exits")


class Clinic:
    """A project that trains with DP-SGD."""

    TEXT = PROJECT

    def __init__(self, folder, people=4000, *, copy_of=None):
        self.folder, self.file = folder, folder / "dpops.toml"
        self.serving, self.ledger_file = folder / "serving/clinic", folder / ".dpops/ledger.db"
        if copy_of:
            shutil.copytree(copy_of.folder, folder)
        else:
            (folder / "visits").mkdir(parents=True)
            self.file.write_text(self.TEXT)
            self.add_visits(people)

    def __call__(self, command, *arguments):
        return dpops_command(command, *arguments, "-p", self.file)

    @property
    def project(self):
        return Project.load(self.file)

    @property
    def used(self):
        return self("status", "--json").json["budgets"][0]["used"]

    @property
    def versions(self):
        return sorted(entry.name for entry in self.serving.glob("*"))

    def edit(self, old, new):
        assert old in self.file.read_text()
        self.file.write_text(self.file.read_text().replace(old, new))
        return self

    def with_learner(self, kind, *lines):
        """Train with this learner, and these further lines under [model] or [synthetic]."""
        table = f'[model]\nkind = "{kind}"'
        if kind in SYNTHETIC:
            table = f'[synthetic]\nmethod = "{kind}"'
            self.edit("delta = 1e-6", "delta = 1e-6\ndelta_aside = 1e-7")
        if kind == "pate":
            self._write_public_rows()
            (self.folder / "teacher.py").write_text(TEACHER)
            table += '\nteacher = "teacher.py:Teacher"\npublic = "public.csv"'
            table += "\nteachers = 40\nqueries = 200"
        if kind in ("boosted", "marginals", "pate"):
            self.edit("steps = 40\nsampling_rate = 0.1\nlearning_rate = 0.1\n", "")
        return self.edit("[training]", "\n".join([table, *lines, "[training]"]))

    def _write_public_rows(self):
        """Rows like the patients', of other people, with neither id nor label."""
        lines = (drawn := self.add_visits(1000)).read_text().splitlines()
        drawn.unlink()
        rows = (",".join(line.split(",")[1:-1]) for line in lines)
        (self.folder / "public.csv").write_text("\n".join([*rows, ""]))

    def set_gate(self, *lines):
        head = self.file.read_text().partition("[gate]")[0]
        self.file.write_text("\n".join([head + "[gate]", *lines, ""]))
        return self

    def add_visits(self, people=4000):
        """One more file, with a row for each of the first `people` patients."""
        number = len(list(self.folder.glob("visits/*"))) + 1
        random = np.random.default_rng(number)
        age, plan = random.integers(18, 91, people), random.integers(0, 2, people)
        risk = (age - 54) / 10 + plan - 1 + random.logistic(size=people)
        columns = {
            "patient": np.arange(1, people + 1),
            "age": age,
            "dose": random.gamma(4, 50, people).round(1),
            "plan": np.array(["basic", "full"])[plan],
            "ward": random.choice(["north", "south", "?"], people),
            "returned": np.where(risk > 0, "yes", "no"),
        }
        file = self.folder / f"visits/{number}.csv"
        with file.open("w", newline="") as text:
            rows = [columns, *zip(*columns.values(), strict=True)]
            csv.writer(text, lineterminator="\n").writerows(rows)
        return file

    def ready(self, cycles=0):
        """Make the ledger, and deploy this many cycles."""
        assert self("init").status == 0
        for _ in range(cycles):
            ran = self("run", "--again")
            assert ran.status == 0, ran.text
        return self


class ToyClinic(Clinic):
    """The same project with the toy learner, for tests of the workflow that run in this process."""

    TEXT = PROJECT.replace("\n\n[data]", '\nmodel.kind = "toy"\n\n[data]')
