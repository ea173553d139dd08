"""Synthetic tables at δ = 1e-6: beside dpmm's, and as a table's width, height and ε change.

    DPOPS_DATA=folder python -m benchmarks.synthetic PYTHON_WITH_DPMM [--aim] [--only PART]

dpops runs whole cycles, so it pays for its bins and its evidence, and holds a fifth of people out.
"""

import argparse
import sys
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import partial

import numpy as np

from benchmarks.synthetic.generated import GeneratedTable
from benchmarks.synthetic.runs import Experiment, Scores
from benchmarks.tables import TABLES

RUNS = 3
MIN_AUC, MAX_ERROR_ON_ADULT, MAX_GIGABYTES = {"Adult": 0.895, "Readmission": 0.62}, 0.028, 4
METHODS = ("marginals", "deep")
# Columns, people and ε. Each differs from the first in one of them.
SETTINGS = [
    (24, 16_000, 1),
    *((width, 16_000, 1) for width in (6, 96)),
    *((24, people, 1) for people in (2_000, 128_000)),
    *((24, 16_000, epsilon) for epsilon in (0.2, 10)),
]


def beside_dpmm(pool: Executor, python: str, *, aim: bool) -> dict[str, bool]:
    """Print the scores at ε = 1, and return whether each aim is met."""
    print("| Table | Method | AUC | Error | CPU time | Memory |")
    aims = {}
    for table in (table for table in TABLES if table.name in MIN_AUC):
        name, experiment = table.name, Experiment(table)
        peers = ["MST", "AIM"] if aim and name == "Adult" else ["MST"]
        runs = {peer: [partial(experiment.by_dpmm, python, peer)] for peer in peers}
        runs |= {method: [partial(experiment.by_dpops, method)] * RUNS for method in METHODS}
        runs["marginals, no values listed"] = [
            partial(experiment.by_dpops, "marginals", listed=False)
        ] * RUNS
        started = {method: [pool.submit(run) for run in each] for method, each in runs.items()}
        found = {}
        for method, futures in started.items():
            found[method] = Scores(*np.median([future.result() for future in futures], axis=0))
            print(f"| {name} | {method} | {found[method]} |", flush=True)
        auc, error = experiment.baselines()
        print(f"| {name} | Real rows; independent columns | {auc:.3f} | {error:.4f} | | |")
        ours, mst = found["marginals"], found["MST"]
        most_error = MAX_ERROR_ON_ADULT if name == "Adult" else mst.error
        aims |= {
            f"{name}: the AUC": ours.auc >= MIN_AUC[name],
            f"{name}: the error over pairs": ours.error <= most_error,
            f"{name}: no more than MST's time": ours.seconds <= mst.seconds,
            f"{name}: the memory": ours.gigabytes <= MAX_GIGABYTES,
        }
    return aims


def at_setting(setting: tuple[int, int, float]) -> str:
    width, people, epsilon = setting
    experiment = Experiment(GeneratedTable.of(width, people))
    scores = " | ".join(str(experiment.by_dpops(method, epsilon)) for method in METHODS)
    auc, error = experiment.baselines()
    return f"| {width} | {people:,} | {epsilon} | {scores} | {auc:.3f} | {error:.4f} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="an interpreter that has dpmm")
    parser.add_argument("--aim", action="store_true", help="also run AIM, for half an hour or more")
    parser.add_argument("--only", choices=("peers", "sizes"))
    given, aims = parser.parse_args(), {}
    with ProcessPoolExecutor(2) as pool:
        if given.only != "sizes":
            aims = beside_dpmm(pool, given.python, aim=given.aim)
        if given.only != "peers":
            each = "".join(f"{method}: AUC | Error | CPU time | Memory | " for method in METHODS)
            print(f"| Columns | People | ε | {each}AUC of real rows | Error if independent |")
            for line in pool.map(at_setting, SETTINGS):
                print(line, flush=True)
    for aim, met in aims.items():
        print(f"{'Met' if met else 'Missed'}: {aim}")
    return 0 if all(aims.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
