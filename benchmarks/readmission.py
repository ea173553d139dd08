"""Quality, time and memory of examples/readmission, with the default training settings.

Run from the top of the checkout: python -m benchmarks.readmission
It exits 1 if a figure misses its target.
"""

import csv
import io
import os
import random
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from sklearn.metrics import roc_auc_score

from examples.readmission import deliver

REPEATS = 3
SET_ASIDE = 0.2
MIN_AUC = {4: 0.64, 1: 0.65}


@dataclass(frozen=True)
class Ran:
    out: str
    seconds: float
    gigabytes: float


def dpops(folder: Path, *arguments: str) -> Ran:
    command = [sys.executable, "-m", "dpops", *arguments, "-p", str(folder / "dpops.toml")]
    with tempfile.TemporaryFile("w+") as out:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=out)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, status
        out.seek(0)
        if status:
            sys.exit(f"dpops {arguments[0]} failed:\n{out.read()}")
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return Ran(out.read(), seconds, peak / 1e9)


def split(rows: list[deliver.Row]) -> tuple[list[deliver.Row], list[deliver.Row]]:
    """The rows that dpops gets, and those of the patients whom it never sees."""
    patients = sorted({row["patient_nbr"] for row in rows})
    aside = set(random.Random(0).sample(patients, int(SET_ASIDE * len(patients))))
    return (
        [row for row in rows if row["patient_nbr"] not in aside],
        [row for row in rows if row["patient_nbr"] in aside],
    )


def spend_budget(folder: Path, rows: list[deliver.Row], cycles: int) -> Ran:
    """Run every cycle of a new budget. Gives the last, which reads all the rows."""
    deliver.prepare(folder)
    file = folder / "dpops.toml"
    file.write_text(file.read_text().replace("cycles = 4", f"cycles = {cycles}"))
    dpops(folder, "init")
    for _ in range(cycles):
        for _ in range(deliver.INSTALMENTS // cycles):
            deliver.deliver(folder, rows)
        last = dpops(folder, "run")
    return last


def auc_on(folder: Path, unseen: list[deliver.Row]) -> float:
    deliver.write(folder / "unseen.csv", unseen)
    answers = csv.DictReader(io.StringIO(dpops(folder, "predict", str(folder / "unseen.csv")).out))
    truth = [row["readmitted"] == "<30" for row in unseen]
    return float(roc_auc_score(truth, [float(answer["score"]) for answer in answers]))


def report(name: str, values: list[float], *, least: float = 0, most: float = 1e9) -> bool:
    met = least <= median(values) <= most
    target = f"at least {least:g}" if least else f"at most {most:g}"
    each = ", ".join(f"{value:.3f}" for value in values)
    print(f"{name}: {median(values):.3f} ({each}); {target}: {'met' if met else 'MISSED'}")
    sys.stdout.flush()
    return met


def main() -> None:
    # Otherwise these runs would be charged to a real ledger.
    os.environ.pop("DPOPS_LEDGER", None)
    met, runs, statuses = [], [], []
    with tempfile.TemporaryDirectory() as scratch:
        given, unseen = split(deliver.encounters(deliver.archive(Path(scratch))))
        for cycles, least in MIN_AUC.items():
            aucs = []
            for repeat in range(REPEATS):
                folder = Path(scratch, f"{cycles}-{repeat}")
                runs.append(spend_budget(folder, given, cycles))
                statuses.append(dpops(folder, "status"))
                aucs.append(auc_on(folder, unseen))
            met.append(report(f"AUC on unseen patients, cycles = {cycles}", aucs, least=least))
    met += [
        report("One cycle, seconds", [run.seconds for run in runs], most=30),
        report("One cycle, peak GB", [run.gigabytes for run in runs], most=2),
        report("dpops status, seconds", [run.seconds for run in statuses], most=1),
    ]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
