"""The AUC of drafted projects at ε = 1 and δ = 1e-6, beside two other libraries on the same splits.

    DPOPS_DATA=folder python -m benchmarks.accuracy

Every figure is the median of three runs, on people who were set aside beforehand. dpops runs whole
cycles, and so holds a further fifth of the people out.
"""

import sys
import tempfile
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from interpret.privacy import DPExplainableBoostingClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

from benchmarks import shifts
from benchmarks.drafts import drafted, unseen_auc
from benchmarks.tables import TABLES, PublicTable, write

RUNS = 3
RELEASED = np.array([0.649, 0.783, 0.893, 0.901])
MAX_GAP, MAX_GAP_OF_DP_SGD, CHANCE, MAX_COST_OF_CYCLES = 0.018, 0.021, 0.004, 0.005


def frames(table: PublicTable, one_row_each: bool = False) -> list[tuple[pd.DataFrame, pd.Series]]:
    given, unseen = (pd.DataFrame(rows) for rows in table.given_and_unseen())
    if one_row_each and table.person:
        given = given.sample(frac=1).drop_duplicates(table.person)
    types = dict.fromkeys(table.numbers.split(), float)
    for name in table.categories.split():
        types[name] = pd.CategoricalDtype(given[name].unique())
        unseen[name] = unseen[name].where(unseen[name].isin(given[name]))
    return [
        (part[table.features].astype(types), part[table.label] == table.positive)
        for part in (given, unseen)
    ]


def without_privacy(table: PublicTable) -> float:
    given, (features, labels) = frames(table)
    model = HistGradientBoostingClassifier(learning_rate=0.05, max_iter=300).fit(*given)
    return float(roc_auc_score(labels, model.predict_proba(features)[:, 1]))


def dp_ebm(table: PublicTable) -> float:
    """DP-EBM protects rows, so it gets one of each person. It reads ranges and values for free."""
    warnings.simplefilter("ignore")
    given, (features, labels) = frames(table, one_row_each=True)
    model = DPExplainableBoostingClassifier(epsilon=1, delta=1e-6, n_jobs=1).fit(*given)
    return float(roc_auc_score(labels, model.predict_proba(features)[:, 1]))


def dpops_auc(table: PublicTable, learner: str = "boosted", cycles: int = 1) -> float:
    given, unseen = table.given_and_unseen()
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder, "data.csv"), given)
        project = drafted(table, Path(folder), cycles, learner)
        return [unseen_auc(project, table, unseen) for _ in range(cycles)][-1]


CONTENDERS: dict[str, Callable[[PublicTable], float]] = {
    "Boosted trees, no privacy": without_privacy,
    "DP-EBM": dp_ebm,
    "dpops, boosted": dpops_auc,
    "dpops, boosted, last of 12 cycles": partial(dpops_auc, cycles=12),
    "dpops, DP-SGD": partial(dpops_auc, learner="dp_sgd"),
}


def main() -> int:
    print(f"| Model | {' | '.join(table.name for table in TABLES)} | Mean gap |")
    found = []
    with ProcessPoolExecutor(2) as pool:
        for name, contender in CONTENDERS.items():
            runs = np.reshape(list(pool.map(contender, TABLES * RUNS)), (RUNS, -1))
            found.append(np.median(runs, axis=0))
            cells = " | ".join(f"{auc:.3f}" for auc in found[-1])
            print(f"| {name} | {cells} | {np.mean(found[0] - found[-1]):.4f} |", flush=True)
    trees, ebm, boosted, last, network = found
    aims = {
        "the boosted model's mean gap": np.mean(trees - boosted) <= MAX_GAP,
        "no table worse than version 0.1.0": all(boosted >= RELEASED - CHANCE),
        "every table ahead of DP-EBM": all(boosted > ebm),
        "DP-SGD's mean gap": np.mean(trees - network) <= MAX_GAP_OF_DP_SGD,
        "twelve cycles as good as one": np.mean(boosted - last) <= MAX_COST_OF_CYCLES,
        "the days between two dates": shifts.dates_are_learnt(),
        "a changed relation": shifts.change_is_followed(),
    }
    for aim, met in aims.items():
        print(f"{'Met' if met else 'Missed'}: {aim}")
    return 0 if all(aims.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
