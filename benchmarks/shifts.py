"""Generated appointments, whose label depends on the days between two dates, and then changes."""

import tempfile
from pathlib import Path

import numpy as np
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from benchmarks.drafts import drafted, unseen_auc
from benchmarks.tables import PublicTable, Row, write

TABLE = PublicTable("Appointments", "", "missed", "1", "", "", "patient")
PEOPLE, MAX_GAP = 50_000, 0.02


def appointments(seed: int, changed: bool = False) -> tuple[list[Row], float]:
    """Return rows and the best possible AUC. The change reverses the effects of age and clinic."""
    random = np.random.default_rng(seed)
    booked = np.datetime64("2023-01-01") + random.integers(0, 700, PEOPLE)
    wait, age = random.exponential(15, PEOPLE).astype(int), random.integers(18, 90, PEOPLE)
    clinic = random.integers(0, 12, PEOPLE)
    others = (age - 54) / 30 + 0.6 * (clinic % 3 - 1)
    log_odds = np.log1p(wait) - 3.5 + (-others if changed else others)
    columns = {
        "patient": np.arange(PEOPLE),
        "booked": [f"{day:%d/%m/%Y}" for day in booked.tolist()],
        "appointment": booked + wait,
        "age": age,
        "clinic_code": clinic,
        "missed": (random.random(PEOPLE) < expit(log_odds)).astype(int),
    }
    rows = [
        dict(zip(columns, map(str, row), strict=True))
        for row in zip(*columns.values(), strict=True)
    ]
    return rows, float(roc_auc_score(columns["missed"], log_odds))


def dates_are_learnt() -> bool:
    unseen, best = appointments(1)
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder, "data.csv"), appointments(0)[0])
        found = unseen_auc(drafted(TABLE, Path(folder), 4), TABLE, unseen)
    print(f"Dates: the unedited draft's first AUC is {found:.3f}, and the best is {best:.3f}.")
    return found >= best - MAX_GAP


def change_is_followed() -> bool:
    found = []
    with tempfile.TemporaryDirectory() as folder:
        data = write(Path(folder, "data.csv"), appointments(0)[0])
        project = drafted(TABLE, Path(folder), 12)
        for cycle in range(12):
            write(data, appointments(0, changed=cycle >= 8)[0])
            unseen, best = appointments(1, changed=cycle >= 8)
            found.append(unseen_auc(project, TABLE, unseen))
    shown = ", ".join(f"{auc:.3f}" for auc in found)
    print(f"A change before the ninth of twelve cycles: {shown}. The best is {best:.3f}.")
    return found[9] >= best - MAX_GAP
