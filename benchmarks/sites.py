"""Readmission over five sites through Flower, beside the pooled table and each site alone.

Every run is one cycle from a drafted project file, at ε = 1 and δ = 1e-6 for each site.
"""

import argparse
import hashlib
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.drafts import drafted, unseen_auc
from benchmarks.tables import TABLES, Row, write
from dpops.cycle.sites.flower import server
from dpops.operations.init_project import initialise
from dpops.project.project import Project
from scripts.local_airflow import free_port

TABLE, SITES = TABLES[0], [f"site-{number}" for number in range(1, 6)]
MOST_GAP = 0.01
# A site alone has too few people for a conclusive audit, and its AUC is wanted all the same.
_ANY_MODEL = {"probe = true": "probe = false", "[gate]": "[gate]\nallow_inconclusive = true"}


def rows_of(site: str, rows: list[Row]) -> list[Row]:
    def home(row: Row) -> str:
        return SITES[hashlib.sha256(row[str(TABLE.person)].encode()).digest()[0] * len(SITES) >> 8]

    return [row for row in rows if home(row) == site]


def project_in(folder: Path, text: str, rows: list[Row], changes: dict[str, str]) -> Project:
    folder.mkdir()
    if rows:
        write(folder / "data.csv", rows)
    for old, new in changes.items():
        assert old in text, old
        text = text.replace(old, new, 1)
    (folder / "dpops.toml").write_text(text, encoding="utf-8")
    initialise(project := Project.load(folder, f"sqlite:///{folder}/.dpops/ledger.db"))
    return project


def across_sites(root: Path, text: str, given: list[Row], unseen: list[Row]) -> dict[str, float]:
    table = f'[sites]\nnames = {SITES}\naddress = "127.0.0.1:{free_port()}"\nsites_per_person = 1\n'
    hub = project_in(root / "hub", text, [], {'path = "data.csv"': "", "[gate]": f"{table}[gate]"})
    traffic = Counter[str]()

    def count(state: Any, run_id: int, *, bytes_sent: int, bytes_recv: int) -> None:
        traffic.update(down=bytes_sent, up=bytes_recv)

    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(server.InMemoryLinkState, "store_traffic", count))
        for site in SITES:
            own = {"[gate]": f'{table}site = "{site}"\n[gate]'}
            project_in(folder := root / site, text, rows_of(site, given), own)
            shutil.copy(folder / f"certificates/{site}.pem", root / "hub/certificates")
            shutil.copy(root / "hub/certificates/coordinator.pem", folder / "certificates")
            command = [sys.executable, "-m", "dpops", "site"]
            process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
            stack.enter_context(process)
            stack.callback(process.terminate)
        found = timed(hub, unseen)
    return found | {f"MB {way} for each site": n / len(SITES) / 1e6 for way, n in traffic.items()}


def timed(project: Project, unseen: list[Row]) -> dict[str, float]:
    start = time.perf_counter()
    return {"AUC": unseen_auc(project, TABLE, unseen), "seconds": time.perf_counter() - start}


def one_run(root: Path, given: list[Row], unseen: list[Row]) -> dict[str, dict[str, float]]:
    write(root / "data.csv", given)
    found = {"Pooled": timed(pooled := drafted(TABLE, root, cycles=1), unseen)}
    text = pooled.file.read_text(encoding="utf-8")
    found["Five sites"] = across_sites(root, text, given, unseen)
    for site in SITES:
        alone = project_in(root / f"{site}-alone", text, rows_of(site, given), _ANY_MODEL)
        found[f"{site} alone"] = timed(alone, unseen)
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    (given, unseen), runs = TABLE.given_and_unseen(), []
    for _ in range(parser.parse_args().runs):
        with tempfile.TemporaryDirectory() as root:
            runs.append(one_run(Path(root), given, unseen))
        print({name: round(of["AUC"], 4) for name, of in runs[-1].items()}, file=sys.stderr)
    aucs = {}
    for name, figures in runs[0].items():
        medians = {key: statistics.median(run[name][key] for run in runs) for key in figures}
        print(f"{name}: " + ", ".join(f"{key} {value:.4g}" for key, value in medians.items()))
        aucs[name] = medians["AUC"]
    pooled, together = aucs.pop("Pooled"), aucs.pop("Five sites")
    return 0 if pooled - together <= MOST_GAP and together > max(aucs.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
