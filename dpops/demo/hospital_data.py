"""The demo's project and its generated hospital population. Nobody in it is real."""

import csv
from pathlib import Path

import numpy as np

from dpops.ledger.backends.address import sqlite_url
from dpops.project.project import Project

_PATIENTS, _VISITS_A_QUARTER = 90_000, 30_000
_PROJECT = """\
# The data beside this file is generated: it describes no real person.
name = "readmission"
purpose = "Flag generated patients at risk of readmission within 30 days"

[data]
path = "encounters/*.csv"
person = "patient"
missing = ["?"]

[label]
column = "readmitted"
positive = "yes"

[features]
age = { range = [18, 100] }
days_in_hospital = { range = [1, 14] }
earlier_stays = { range = [0, 10] }
medications = "number"
insulin = { values = ["No", "Down", "Steady", "Up"] }
ward = "category"

[budget]
name = "patients"
unit = "patient"
epsilon = 1.0
delta = 1e-6
cycles = 4
rationale = "Health records: the impact assessment allows at most 1."

[gate]
min_auc = 0.6
"""


def write_project(folder: Path) -> Project:
    """Write the demo's project file into `folder`, and load it with a ledger of its own."""
    (folder / "encounters").mkdir(parents=True, exist_ok=True)
    (folder / "dpops.toml").write_text(_PROJECT, encoding="utf-8")
    # The ledger is explicit, so that DPOPS_LEDGER cannot send the demo's charges to a real ledger.
    return Project.load(folder, ledger=sqlite_url(folder.absolute() / ".dpops" / "ledger.db"))


def write_quarter(folder: Path, quarter: int) -> None:
    """Write one quarter's file of visits. Frail patients return, so many have several rows."""
    everyone = np.random.default_rng(0)
    frailty, ages = everyone.normal(size=_PATIENTS), everyone.normal(64, 15, _PATIENTS)
    random, n = np.random.default_rng(quarter), _VISITS_A_QUARTER
    chance = np.exp(0.6 * frailty)
    patient = random.choice(_PATIENTS, n, p=chance / chance.sum())
    frail, age = frailty[patient], np.clip(ages[patient], 18, 100).astype(int)
    days = np.minimum(1 + random.poisson(np.exp(1 + 0.3 * frail)), 14)
    stays = random.poisson(np.exp(-0.7 + 0.7 * frail))
    medications = random.poisson(10 + days + quarter / 2)
    insulin = random.choice(4, n, p=[0.45, 0.12, 0.31, 0.12])
    ward = random.choice(5, n, p=[0.35, 0.25, 0.2, 0.1, 0.1])
    risk = -3.2 + 0.8 * np.sqrt(stays) + 0.08 * days + 0.015 * (age - 64) + 0.3 * frail
    risk += np.array([0, 0.5, 0.1, 0.4])[insulin] + np.array([0, 0.4, -0.5, 0.8, 0])[ward]
    columns = {
        "patient": patient + 100_000,
        "age": age,
        "days_in_hospital": days,
        "earlier_stays": stays,
        "medications": medications,
        "insulin": np.array(["No", "Down", "Steady", "Up"])[insulin],
        "ward": np.array(["medicine", "cardiology", "surgery", "renal", "?"])[ward],
        "readmitted": np.where(random.logistic(size=n) < risk, "yes", "no"),
    }
    path = folder / "encounters" / f"generated-quarter-{quarter}.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
