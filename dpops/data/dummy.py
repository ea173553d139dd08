"""Generates dummy rows from a project file alone, for checks and rehearsals. Nobody is real."""

import csv
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpops.data.columns import Column, Text
from dpops.project.schema import Columns, DeclaredFeature, Feature, Label, is_number
from dpops.project.section import casefolded
from dpops.project.settings import Settings


def write_dummy_rows(settings: Settings, file: Path, people: int) -> None:
    """Write a CSV file with the project's columns, whose label correlates with the features."""
    random = np.random.default_rng()
    inputs, dates = settings.columns.inputs(), set(map(casefolded, settings.data.dates))
    draws = random.random((len(inputs), people))
    columns = {
        name: _date_cells(draw) if casefolded(name) in dates else _feature_cells(feature, draw)
        for (name, feature), draw in zip(inputs.items(), draws, strict=True)
    }
    tendency = draws[:3].sum(axis=0) + random.normal(0, 0.25, people)
    rank = (tendency.argsort().argsort() + 0.5) / people
    if label := settings.columns.favoured or settings.label:
        columns[label.column] = _label_cells(label, rank)
    if settings.data.person:
        columns[settings.data.person] = np.char.add("person-", np.arange(people).astype(str))
    with file.open("w", newline="", encoding="utf-8") as text:
        csv.writer(text).writerows([columns, *zip(*columns.values(), strict=True)])


def blank_columns(columns: Columns, rows: int) -> dict[str, Column]:
    """Raw columns in memory, with zero for each number and empty text."""
    text = Text(np.array([""], object), np.zeros(rows, int))
    return {
        name: np.zeros(rows, np.float32) if is_number(feature) else text
        for name, feature in columns.inputs().items()
    }


def _date_cells(draw: NDArray[np.float64]) -> NDArray[Any]:
    return (np.datetime64("2020-01-01") + (1000 * draw).astype(np.int64)).astype(str)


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
