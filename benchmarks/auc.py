"""Bias, error and coverage of the reported AUC, by simulating its measurement on fixed scores.

    DPOPS_DATA=folder python -m benchmarks.auc [draws]

Each draw samples held-out people, with replacement, from a population of scores whose AUC is known,
and measures them with the noise that `dpops plan` gives at ε = 1, δ = 1e-6.

The tables are under CC BY 4.0: Diabetes 130-US Hospitals (Clore, Cios, DeShazo and Strack, 2014),
Bank Marketing (Moro, Rita and Cortez, 2014), Adult (Becker and Kohavi, 1996) and hotel bookings
(Antonio, de Almeida and Nunes, 2019).
"""

import csv
import gzip
import io
import os
import sys
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy.special import expit, ndtri
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from dpops.accounting.mechanisms import Gaussian
from dpops.audit.precision import RARER_LABEL, precision
from dpops.ledger.budgets import HOLDOUT_SHARE
from dpops.ledger.charges import Entry
from dpops.measure.predictions import Predictions
from dpops.measure.quality import quality
from dpops.noise.histogram import Floats, HistogramQuota
from dpops.operations.plan_report import forecast
from dpops.project.project import Project

CYCLES, HELD_OUT = (1, 4, 12), (300, 1200, 30_000)
MAX_BIAS, ENOUGH_OF_RARER, MIN_COVERAGE = 0.01, 1000, 0.93
# Held-out people and cycles, then the errors to match: those of a binormal fit to eight bins.
SETTINGS = ((1200, 4), (4800, 4), (11_000, 12))
AIMS = {0.37: (0.029, 0.010, 0.008), 0.22: (0.057, 0.015, 0.011), 0.07: (0.194, 0.115, 0.029)}
PROJECT = """name = "trial"
purpose = "Measure the AUC"
budget = {{ name = "people", epsilon = 1.0, delta = 1e-6, cycles = {} }}
data = {{ path = "none", person = "id" }}
label = {{ column = "y", positive = "yes" }}
features = {{ x = {{ range = [0, 1] }} }}
"""
# The label, its positive value, the numbers and the categories.
TABLES = {
    "diabetes-130.zip": (
        "readmitted",
        "<30",
        "time_in_hospital num_medications number_diagnoses number_emergency number_inpatient",
        "age insulin diabetesMed admission_type_id admission_source_id discharge_disposition_id",
    ),
    "bank-marketing.csv.gz": (
        "y",
        "yes",
        "age campaign pdays previous emp.var.rate cons.conf.idx euribor3m nr.employed",
        "job contact month poutcome",
    ),
    "hotel-bookings.csv.gz": (
        "is_canceled",
        "1",
        "lead_time previous_cancellations booking_changes adr required_car_parking_spaces "
        "total_of_special_requests",
        "hotel country market_segment deposit_type customer_type",
    ),
    "adult.csv.gz": (
        "income",
        ">50K",
        "age education_num capital_gain capital_loss hours_per_week",
        "workclass marital_status occupation relationship sex",
    ),
}
RANDOM = np.random.default_rng(0)


@dataclass(frozen=True)
class Scores:
    """A population's predicted probabilities and labels."""

    name: str
    scores: Floats
    labels: Floats

    @cached_property
    def auc(self) -> float:
        return float(roc_auc_score(self.labels, self.scores))

    def with_positives(self, share: float) -> "Scores":
        """Resample the population to this share of positives."""
        chosen = [
            RANDOM.choice(np.flatnonzero(self.labels == label), round(200_000 * part))
            for label, part in enumerate((1 - share, share))
        ]
        return Scores(self.name, *(a[np.concatenate(chosen)] for a in (self.scores, self.labels)))


@dataclass(frozen=True)
class Result:
    bias: float
    error: float
    coverage: float
    half_width: float


def read(file: Path) -> list[dict[str, str]]:
    if file.suffix == ".zip":
        with zipfile.ZipFile(file) as archive:
            content = archive.read(next(n for n in archive.namelist() if "diabetic_data" in n))
    else:
        content = gzip.decompress(file.read_bytes())
    delimiter = ";" if file.name.startswith("bank") else ","
    return list(csv.DictReader(io.StringIO(content.decode()), delimiter=delimiter))


def real_scores(folder: Path) -> Iterator[Scores]:
    """Train two models on every other row of each table, and score the rest."""
    for file, (label, positive, numbers, categories) in TABLES.items():
        rows, columns = read(folder / file), [*numbers.split(), *categories.split()]
        cells = np.array([[row[column] for column in columns] for row in rows], object)
        labels = np.array([float(row[label] == positive) for row in rows])
        count = len(numbers.split())
        inputs = make_column_transformer(
            (StandardScaler(), slice(count)),
            (OneHotEncoder(max_categories=15, sparse_output=False), slice(count, None)),
        )
        features = inputs.fit_transform(cells)
        for kind, model in (
            ("logistic", LogisticRegression(max_iter=300)),
            ("trees", HistGradientBoostingClassifier(max_iter=60, random_state=0)),
        ):
            scores = model.fit(features[::2], labels[::2]).predict_proba(features[1::2])[:, 1]
            yield Scores(f"{file.split('.')[0].split('-')[0]}, {kind}", scores, labels[1::2])


def made_up_scores(people: int = 200_000) -> Iterator[Scores]:
    """Yield scores that are tied, at chance, far from binormal, or on an odd scale."""
    labels = (RANDOM.random(people) < 0.2).astype(float)
    normal, uniform = RANDOM.normal(size=people), RANDOM.random(people)
    binormal = normal + labels * 2**0.5 * ndtri(0.85)
    for name, log_odds in {
        "chance": normal - 1.5,
        "all tied": np.full(people, -1.0),
        "two values": 2.0 * (binormal > 1) - 2,
        "five values": np.clip(np.round(binormal), -1, 3) - 2,
        "70% tied": np.maximum(binormal, 0.85) - 3,
        "two tight clusters": 3.0 * (uniform < 0.3 + 0.4 * labels) + 0.05 * binormal - 3,
        "two kinds of positive": normal + 5 * labels * (uniform < 0.5) - 2,
        "unequal spreads": normal * (1 + 2 * labels) + 2 * labels - 2,
        "heavy tails": RANDOM.standard_t(2, people) + 2 * labels - 2,
        "reversed": -binormal,
        "nearly perfect": 2 * (normal + 4 * labels) - 5,
        "narrow": 0.05 * binormal - 1.5,
        "narrow and low": 0.2 * binormal - 6,
        "wide": 8 * binormal - 8,
    }.items():
        yield Scores(name, expit(log_odds), labels)


def planned(cycles: int) -> Sequence[Entry]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "dpops.toml").write_text(PROJECT.format(cycles), encoding="utf-8")
        return forecast(Project.load(Path(folder))).plan.measure


def simulate(population: Scores, people: int, plan: Sequence[Entry], draws: int) -> Result:
    paid = {e.name: e.mechanism for e in plan if isinstance(e.mechanism, Gaussian)}
    found = []
    for _ in range(draws):
        who = RANDOM.integers(len(population.labels), size=people)
        scores, labels = population.scores[who, None], population.labels[who]
        quotas = (HistogramQuota(paid[name]) for name in ("bin_edges", "quality"))
        auc = quality(Predictions.from_outputs("binary", scores, labels), *quotas)["auc"]
        found.append((auc.value, auc.low, auc.high))
    errors, low, high = (np.array(found) - population.auc).T
    covered = np.mean((low <= 0) & (high >= 0))
    return Result(errors.mean(), np.sqrt(np.mean(errors**2)), covered, np.median(high - low) / 2)


def report_range(population: Scores, plans: dict[int, Sequence[Entry]], draws: int) -> bool:
    """Print the worst bias and coverage over all sizes and plans, and say if both meet the aim."""
    rarer = min(population.labels.mean(), 1 - population.labels.mean())
    enough = round(ENOUGH_OF_RARER / rarer)
    results = {
        (people, cycles): simulate(population, people, plan, draws)
        for people in (*HELD_OUT, enough)
        for cycles, plan in plans.items()
    }
    bias = max((r.bias for (people, _), r in results.items() if people >= enough), key=abs)
    worst = min(results, key=lambda setting: results[setting].coverage)
    coverage, auc = results[worst].coverage, population.auc
    print(
        f"| {population.name} | {auc:.3f} | {bias:+.3f} | {coverage:.1%} at {worst} "
        f"| ±{results[enough, 4].half_width:.3f} |",
        flush=True,
    )
    return abs(bias) <= MAX_BIAS and coverage >= MIN_COVERAGE


def main() -> int:
    draws = int(sys.argv[1]) if len(sys.argv) > 1 else 250
    os.urandom = np.random.default_rng(1).bytes  # Seeds the noise, so that a run can be repeated.
    plans, met = {cycles: planned(cycles) for cycles in CYCLES}, []
    real = list(real_scores(Path(os.environ["DPOPS_DATA"])))
    print(f"| Positives | Errors on the real scores (aim) at people and cycles {SETTINGS} |")
    for share, aims in AIMS.items():
        resampled, cells = [population.with_positives(share) for population in real], []
        for (people, cycles), aim in zip(SETTINGS, aims, strict=True):
            errors = [simulate(each, people, plans[cycles], draws).error for each in resampled]
            cells.append(f"{min(errors):.4f} to {max(errors):.4f} ({aim})")
            met.append(round(max(errors), 3) <= aim)
            if share == 0.37:
                hotel = (e for e, p in zip(errors, real, strict=True) if "hotel" in p.name)
                cells[-1] += f", hotel at most {max(hotel):.4f}"
        print(f"| {share:.0%} | {' | '.join(cells)} |", flush=True)
    print("| Held out | Cycles | Forecast | Half-widths on the real scores |")
    for people, cycles in SETTINGS:
        ahead = precision("binary", plans[cycles], round(people / HOLDOUT_SHARE)).quality
        rare = (population.with_positives(RARER_LABEL) for population in real)
        widths = [simulate(each, people, plans[cycles], 25).half_width for each in rare]
        print(f"| {people} | {cycles} | {ahead:.3f} | {min(widths):.3f} to {max(widths):.3f} |")
    print("| Scores | AUC | Worst bias | Lowest coverage | Interval at 1,000 rarer, 4 cycles |")
    met += [report_range(population, plans, draws) for population in (*real, *made_up_scores())]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
