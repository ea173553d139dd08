"""PATE with boosted-tree teachers on Adult, beside the other learners, at ε = 1 and 4.

A tenth of the given rows stand in for a public file, without their labels. No learner trains on
their labels, so all three have the same private rows.
"""

import argparse
import re
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.drafts import unseen_auc
from benchmarks.tables import TABLES, Row, write
from dpops.operations.init_project import initialise
from dpops.project.project import Project
from dpops.scaffold.new_project import write_draft

TABLE = TABLES[3]
# A teacher has about a hundred people, so its trees are few and small.
TEACHER = """\
from sklearn.ensemble import GradientBoostingClassifier

def build():
    return GradientBoostingClassifier(n_estimators=40, max_depth=2)
"""
PATE = 'kind = "pate"\nteacher = "teacher.py:build"\npublic = "public.csv"'


def one_run(folder: Path, learner: str, epsilon: float, rows: list[Row], extra: str) -> Project:
    write(folder / "data.csv", (row for at, row in enumerate(rows) if at % 10))
    write(folder / "public.csv", ({name: r[name] for name in TABLE.features} for r in rows[::10]))
    (folder / "teacher.py").write_text(TEACHER)
    file, label = folder / "dpops.toml", {"column": TABLE.label, "positive": [TABLE.positive]}
    drafted = learner.replace("pate", "boosted")
    write_draft(file, str(folder / "data.csv"), TABLE.person, label, learner=drafted)
    text = file.read_text(encoding="utf-8").replace("cycles = 4", "cycles = 1")
    text = re.sub(r"(?m)^epsilon = [\d.]+", f"epsilon = {epsilon}", text)
    text = text.replace("saved_model = true", "saved_model = false")
    if learner == "pate":
        text = text.replace('kind = "boosted"', f"{PATE}\n{extra}")
    file.write_text(text, encoding="utf-8")
    initialise(project := Project.load(file, f"sqlite:///{folder}/ledger.db"))
    return project


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--learners", nargs="+", default=["pate", "boosted", "dp_sgd"])
    parser.add_argument("--set", nargs="+", default=[], help="Lines for PATE's [model] table.")
    asked, (given, unseen) = parser.parse_args(), TABLE.given_and_unseen()
    for epsilon in (1.0, 4.0):
        for learner in asked.learners:
            aucs, start = [], time.perf_counter()
            for _ in range(asked.runs):
                with tempfile.TemporaryDirectory() as folder:
                    project = one_run(Path(folder), learner, epsilon, given, "\n".join(asked.set))
                    aucs.append(unseen_auc(project, TABLE, unseen))
            print(
                f"ε = {epsilon:g}, {learner}: AUC {statistics.median(aucs):.3f} ({min(aucs):.3f} "
                f"to {max(aucs):.3f}), {(time.perf_counter() - start) / asked.runs:.0f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
