"""Generates dummy rows from a project file alone, for checks and rehearsals. Nobody is real."""

import csv
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpops.project.schema import DeclaredFeature, Feature, Label
from dpops.project.settings import Settings


def write_dummy_rows(settings: Settings, file: Path, people: int) -> None:
    """Write a CSV file with the project's columns, whose label correlates with the features."""
    random = np.random.default_rng()
    draws = random.random((len(settings.features), people))
    columns = {
        name: _feature_cells(feature, draw)
        for (name, feature), draw in zip(settings.features.items(), draws, strict=True)
    }
    tendency = draws[:3].sum(axis=0) + random.normal(0, 0.25, people)
    rank = (tendency.argsort().argsort() + 0.5) / people
    columns[settings.label.column] = _label_cells(settings.label, rank)
    if settings.data.person:
        columns[settings.data.person] = np.char.add("person-", np.arange(people).astype(str))
    with file.open("w", newline="", encoding="utf-8") as text:
        csv.writer(text).writerows([columns, *zip(*columns.values(), strict=True)])


def _feature_cells(feature: Feature, draw: NDArray[np.float64]) -> NDArray[Any]:
    if isinstance(feature, DeclaredFeature) and feature.values:
        return _pick(feature.values, draw)
    if feature == "category":
        return _pick(tuple(f"dummy-{i}" for i in range(8)), draw)
    low, high = (
        feature.range if isinstance(feature, DeclaredFeature) and feature.range else (0, 100)
    )
    return low + draw * (high - low)


def _label_cells(label: Label, rank: NDArray[np.float64]) -> NDArray[Any]:
    if label.range:
        return label.range[0] + rank * (label.range[1] - label.range[0])
    return _pick(label.classes or ("dummy-negative", *(label.positive or ())[:1]), rank)


def _pick(values: tuple[str, ...], draw: NDArray[np.float64]) -> NDArray[Any]:
    return np.array(values, dtype=object).take((draw * len(values)).astype(np.int64))
