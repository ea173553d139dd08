"""Three hospitals train one model, and then one of them has no room for a second.

Each party is a process of its own, with its own folder and ledger. The patients are generated.
"""

import csv
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from dpops.demo import hospital_data

SITES = ("north", "south", "west")
DPOPS = [sys.executable, "-m", "dpops"]


def dpops(folder: Path, *arguments: str) -> str:
    command = [*DPOPS, *arguments]
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def set_up(root: Path) -> None:
    """Give each party a project file and a ledger, and exchange their certificates."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    shared = Path(__file__).with_name("coordinator.toml").read_text().replace("9092", port)
    for party in ("coordinator", *SITES):
        own = shared.partition("\n")[2].replace("[sites]", f'[sites]\nsite = "{party}"')
        own = own.replace("[data]", '[data]\npath = "encounters/*.csv"')
        (root / party / "encounters").mkdir(parents=True)
        (root / party / "dpops.toml").write_text(own if party in SITES else shared)
        dpops(root / party, "init")
    for site in SITES:
        for sender, receiver in ((site, "coordinator"), ("coordinator", site)):
            shutil.copy(
                root / sender / f"certificates/{sender}.pem", root / receiver / "certificates"
            )


def deliver(root: Path, quarter: int) -> None:
    """Generate a quarter's visits, and give each patient's to the one hospital that treats them."""
    hospital_data.write_quarter(root / "coordinator", quarter)
    (generated,) = (root / "coordinator/encounters").iterdir()
    header, *rows = csv.reader(generated.read_text().splitlines())
    generated.unlink()
    for at, site in enumerate(SITES):
        with (root / site / "encounters" / generated.name).open("w", newline="") as file:
            csv.writer(file).writerows([header, *(r for r in rows if int(r[0]) % len(SITES) == at)])


def run_cycle(root: Path) -> int:
    status = subprocess.run([*DPOPS, "run"], cwd=root / "coordinator").returncode
    for site in SITES:
        (budget,) = json.loads(dpops(root / site, "status", "--json"))["budgets"]
        print(f"{site} has used {budget['used']:.1%} of its budget.", flush=True)
    return status


def main(root: Path) -> int:
    os.environ.pop("DPOPS_LEDGER", None)
    set_up(root)
    with ExitStack() as stack:
        for site in SITES:
            log = stack.enter_context((root / site / "site.log").open("w"))
            process = subprocess.Popen([*DPOPS, "site"], cwd=root / site, stdout=log, stderr=log)
            stack.enter_context(process)
            stack.callback(process.terminate)
        print("Quarter 1: three hospitals train together, and no row leaves any.", flush=True)
        deliver(root, 1)
        first = run_cycle(root)
        print("\nQuarter 2: west has spent a part of its budget on a survey.", flush=True)
        dpops(
            root / "west", "spend", "gaussian", "--noise-multiplier", "12", "--purpose", "A survey"
        )
        deliver(root, 2)
        second = run_cycle(root)
    print("\nWhat west's own ledger shows:", dpops(root / "west", "history"), sep="\n")
    return 0 if (first, second) == (0, 3) else 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="dpops-sites-") as folder:
        sys.exit(main(Path(folder)))
