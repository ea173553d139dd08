"""Makes synthetic tables of public data with dpops, and scores them against the real rows."""

import json
import os
import random
import subprocess
import sys
import tempfile
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

from benchmarks.tables import PublicTable, Row, read, write

_BINS = 8


class Scores(NamedTuple):
    auc: float
    error: float
    seconds: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{self.auc:.3f} | {self.error:.4f} | {self.seconds:.0f} s | {self.gigabytes:.1f} GB"


class Experiment:
    """One row of each person of a public table, and other people on whom models are tested."""

    def __init__(self, table: PublicTable) -> None:
        self.table, self.columns = table, [*table.features, table.label]
        self.real, self.unseen = map(self._one_row_each, table.given_and_unseen())
        self.values = {
            name: sorted({row[name].strip() for row in (*self.real, *self.unseen)} - {""})
            for name in (*table.categories.split(), table.label)
        }
        self._edges = {name: _edges(_numbers(self.real, name)) for name in table.numbers.split()}
        self.sizes = {name: len(edges) + 1 for name, edges in self._edges.items()}
        self.sizes |= {name: len(values) + 1 for name, values in self.values.items()}

    def _one_row_each(self, rows: list[Row]) -> list[Row]:
        random.Random(0).shuffle(rows)
        person = self.table.person
        return list({row[person]: row for row in rows}.values()) if person else rows

    def by_dpops(self, method: str, epsilon: float = 1, *, listed: bool = True) -> Scores:
        """Spend a whole budget. With `listed`, the categories' values are declared."""
        table = self.table
        features = dict.fromkeys(table.numbers.split(), '"number"')
        for name, values in self.values.items():
            features[name] = f"{{ values = {json.dumps(values)} }}" if listed else '"category"'
        lines = [
            'name = "table"\npurpose = "Benchmark"\n[data]\npath = "real.csv"\nperson = "person"',
            f'[label]\ncolumn = "{table.label}"\npositive = "{table.positive}"\n[features]',
            *(f'"{name}" = {feature}' for name, feature in features.items()),
            f'[budget]\nname = "people"\nepsilon = {epsilon}\ndelta = 1e-6\ncycles = 1',
            "" if listed else "delta_aside = 1e-7",
            f'[synthetic]\nmethod = "{method}"\n[gate]\nallow_inconclusive = true',
        ]
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "dpops.toml").write_text("\n".join(lines))
            rows = (
                {n: row[n] for n in self.columns} | {"person": str(at)}
                for at, row in enumerate(self.real)
            )
            write(Path(folder, "real.csv"), rows)
            dpops = [sys.executable, "-m", "dpops"]
            timed([*dpops, "init"], folder)
            runs = [timed([*dpops, "run"], folder)]
            runs.append(
                timed([*dpops, "sample", "--rows", str(len(self.real)), "-o", "out.csv"], folder)
            )
            seconds, gigabytes = zip(*runs, strict=True)
            codes = self.binned(read(Path(folder, "out.csv")))
        return self.scores(codes, sum(seconds), max(gigabytes))

    def by_dpmm(self, python: str, method: str) -> Scores:
        """dpmm gets the rows in the very bins in which it is scored, and pays nothing for them."""
        peer = str(Path(__file__).with_name("peer.py"))
        sizes = ",".join(str(self.sizes[name]) for name in self.columns)
        with tempfile.TemporaryDirectory() as folder:
            np.save(Path(folder, "real.npy"), self.binned(self.real))
            command = [os.path.abspath(python), peer, method, "real.npy", sizes, "out.npy"]
            costs = timed(command, folder)
            return self.scores(np.load(Path(folder, "out.npy")), *costs)

    def baselines(self) -> tuple[float, float]:
        """The AUC from the real rows, and the error of a table whose columns are independent."""
        real = self.binned(self.real)
        return self.auc(real), self.pair_error(np.random.default_rng(0).permuted(real, axis=0))

    def binned(self, rows: list[Row]) -> np.ndarray:
        """A column of codes for each column: a number's bin, or a category's place in its list."""
        columns = []
        for name in self.columns:
            if name in self._edges:
                columns.append(np.searchsorted(self._edges[name], _numbers(rows, name)))
            else:
                places = {value: at for at, value in enumerate(self.values[name])}
                columns.append([places.get(row[name].strip(), len(places)) for row in rows])
        return np.array(columns).T

    def pair_error(self, codes: np.ndarray) -> float:
        """The mean total variation distance from the real rows, over pairs of binned columns."""
        real, sizes = self.binned(self.real), [self.sizes[name] for name in self.columns]

        def shares(of: np.ndarray, a: int, b: int) -> np.ndarray:
            return np.bincount(of[:, a] * sizes[b] + of[:, b], minlength=sizes[a] * sizes[b]) / len(
                of
            )

        pairs = combinations(range(len(sizes)), 2)
        return float(
            np.mean([np.abs(shares(real, *p) - shares(codes, *p)).sum() / 2 for p in pairs])
        )

    def auc(self, codes: np.ndarray) -> float:
        """The AUC on unseen people of boosted trees of depth 4, trained on these binned rows."""
        unseen = self.binned(self.unseen)
        positive = self.values[self.table.label].index(self.table.positive)
        is_text = [name in self.values and self.sizes[name] < 255 for name in self.table.features]
        trees = HistGradientBoostingClassifier(
            max_depth=4, categorical_features=is_text, random_state=0
        )
        trees.fit(codes[:, :-1], codes[:, -1] == positive)
        return float(
            roc_auc_score(unseen[:, -1] == positive, trees.predict_proba(unseen[:, :-1])[:, 1])
        )

    def scores(self, codes: np.ndarray, seconds: float, gigabytes: float) -> Scores:
        return Scores(self.auc(codes), self.pair_error(codes), seconds, gigabytes)


def timed(command: list[str], folder: str) -> tuple[float, float]:
    """Run a command, and return its seconds of CPU time and its peak memory in gigabytes."""
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status
        if status:
            output.seek(0)
            raise SystemExit(f"{' '.join(command)} failed:\n{output.read()}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20


def _numbers(rows: list[Row], name: str) -> np.ndarray:
    return np.array([float(row[name] or "nan") for row in rows])


def _edges(numbers: np.ndarray) -> np.ndarray:
    """Edges of about eight bins of equal counts. A value that most people have is one of them."""
    values, counts = np.unique(numbers, return_counts=True)
    weights = np.cumsum(np.minimum(counts, max(1, (counts.sum() - counts.max()) / (_BINS - 1))))
    return np.unique(values[np.searchsorted(weights / weights[-1], np.arange(1, _BINS) / _BINS)])
