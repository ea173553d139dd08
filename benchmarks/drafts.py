"""Drafts a project for a table as `dpops new` does, at ε = 1 and δ = 1e-6."""

import sys
from pathlib import Path

from sklearn.metrics import roc_auc_score

from benchmarks.tables import PublicTable, Row
from dpops.cycle.context import StageContext
from dpops.cycle.runner import run_stages
from dpops.operations.init_project import initialise
from dpops.operations.load_model import load
from dpops.project.project import Project
from dpops.scaffold.new_project import write_draft


def drafted(table: PublicTable, folder: Path, cycles: int, learner: str = "boosted") -> Project:
    """Draft from the folder's `data.csv`, with this many cycles and no SavedModel."""
    file, label = folder / "dpops.toml", {"column": table.label, "positive": [table.positive]}
    write_draft(file, str(folder / "data.csv"), table.person, label, learner=learner)
    text = file.read_text(encoding="utf-8").replace("cycles = 4", f"cycles = {cycles}")
    file.write_text(text.replace("saved_model = true", "saved_model = false"), encoding="utf-8")
    # The project's own ledger, whatever DPOPS_LEDGER says.
    initialise(project := Project.load(file, f"sqlite:///{folder}/ledger.db"))
    return project


def unseen_auc(project: Project, table: PublicTable, unseen: list[Row]) -> float:
    """Run one more cycle, and score these rows with whichever model then serves."""
    if (ran := run_stages(StageContext(project, again=True))).outcome != "deployed":
        print(f"{table.name}, {ran.cycle}: {' '.join(ran.reasons)}", file=sys.stderr)
    scores = load(project.serving).predict({name: [r[name] for r in unseen] for name in unseen[0]})
    return float(roc_auc_score([r[table.label] == table.positive for r in unseen], scores["score"]))
