"""Populations of scores whose AUC is known, and the noise with which dpops would measure them."""

import os
import tempfile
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

from benchmarks.tables import TABLES
from dpops.cycle.allocation import limit_for, plan_cycle
from dpops.ledger.charges import Entry
from dpops.measure.predictions import Predictions
from dpops.noise.charged import ChargedNoise
from dpops.noise.histogram import Floats
from dpops.noise.sampler import Indices
from dpops.project.project import Project

CYCLES = (1, 4, 12)
PROJECT = """name = "trial"
purpose = "Measure the AUC"
budget = {{ name = "people", epsilon = 1.0, delta = 1e-6, cycles = {} }}
data = {{ path = "none", person = "id" }}
label = {{ column = "y", positive = "yes" }}
features = {{ x = {{ range = [0, 1] }} }}
"""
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

    def predictions(self, who: Indices) -> Predictions:
        return Predictions.from_outputs("binary", self.scores[who, None], self.labels[who])


def real_scores() -> Iterator[Scores]:
    """Train two models on every other row of each table, and score the rest."""
    for table in TABLES:
        rows, count = table.rows(), len(table.numbers.split())
        cells = np.array([[row[column] for column in table.features] for row in rows], object)
        labels = np.array([float(row[table.label] == table.positive) for row in rows])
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
            yield Scores(f"{table.name}, {kind}", scores, labels[1::2])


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


def planned(cycles: int, *, compared: bool) -> Sequence[Entry]:
    """The mechanisms of a cycle's measurement at ε = 1, δ = 1e-6, for people with ids."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "dpops.toml").write_text(PROJECT.format(cycles), encoding="utf-8")
        project = Project.load(Path(folder))
    return plan_cycle(project, limit_for(project), blocks=True, ranges=0, compared=compared).measure


def noise_of(plan: Sequence[Entry]) -> ChargedNoise:
    return ChargedNoise({entry.name: entry.mechanism for entry in plan})


def seed_the_noise() -> None:
    """Replace the operating system's randomness in this process, so that a run can be repeated."""
    os.urandom = np.random.default_rng(1).bytes
