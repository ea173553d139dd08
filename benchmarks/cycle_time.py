"""Times `dpops run` on the readmission table: a boosted draft, against version 0.1.0's draft.

    DPOPS_DATA=folder python -m benchmarks.cycle_time PYTHON_WITHOUT_TENSORFLOW

Version 0.1.0 is taken from the repository's history, and runs on this interpreter.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.tables import TABLES, write

RELEASE, RUNS, MAX_RATIO = "cf4063f", 3, 1 / 3


def first_cycle(python: str, source: Path, data: Path) -> float:
    """Draft a new project, and return the seconds that its first cycle takes."""
    table = TABLES[0]
    environment = {name: value for name, value in os.environ.items() if name != "DPOPS_LEDGER"}
    with tempfile.TemporaryDirectory() as folder:

        def dpops(*arguments: str) -> float:
            began = time.perf_counter()
            subprocess.run(
                [python, "-m", "dpops", *arguments],
                cwd=folder,
                env=environment | {"PYTHONPATH": str(source)},
                stdout=subprocess.DEVNULL,
                check=True,
            )
            return time.perf_counter() - began

        roles = "--person", str(table.person), "--label", table.label, "--positive", table.positive
        dpops("new", str(data), *roles)
        dpops("init")
        return dpops("run")


def main(python: str) -> int:
    with tempfile.TemporaryDirectory() as name:
        folder, here = Path(name), Path(__file__).parents[1]
        data = write(folder / "data.csv", TABLES[0].given_and_unseen()[0])
        archive = subprocess.check_output(["git", "archive", RELEASE, "dpops"], cwd=here)
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
        sides = (sys.executable, folder), (os.path.abspath(python), here)
        runs = [[first_cycle(*side, data) for side in sides] for _ in range(RUNS)]
    released, boosted = map(statistics.median, zip(*runs, strict=True))
    print(f"A boosted cycle takes {boosted:.1f} s, {boosted / released:.2f} of {released:.1f} s.")
    return 0 if boosted <= MAX_RATIO * released else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
