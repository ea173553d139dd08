"""Trains an ordinary model on synthetic rows, and scores held-out people with it."""

from collections.abc import Mapping

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from dpops.data.columns import Column, Text
from dpops.data.levels import Values, cells_of
from dpops.data.operations import canonical
from dpops.measure.predictions import Predictions
from dpops.noise.histogram import Floats
from dpops.project.schema import Label, Schema

_DEPTH = 4


def predict_from_synthetic(
    schema: Schema, label: Label, synthetic: Values, held_out: Mapping[str, Column]
) -> Predictions:
    """Predict the label of each held-out row that has one, with boosted trees of depth 4.

    The trees see only synthetic rows, so a person's prediction depends on their own row alone.
    """
    (known, targets), (asked, truths) = (
        _labelled(schema, label, of) for of in (synthetic, held_out)
    )
    # A column with one value says nothing, and scikit-learn refuses one with none.
    varied = [
        at for at, column in enumerate(known.T) if len(np.unique(column[column == column])) > 1
    ]
    outputs = np.zeros((len(asked), len(label.names) or 1))
    if not varied or len(np.unique(targets)) < 2:
        outputs += (targets.mean() if len(targets) else 0) if label.range else 1 / len(label.names)
    else:
        is_text = [
            isinstance(synthetic[name], Text) for name in schema.features if name != label.column
        ]
        trees = (HistGradientBoostingRegressor if label.range else HistGradientBoostingClassifier)(
            max_depth=_DEPTH, categorical_features=np.array(is_text)[varied], early_stopping=False
        ).fit(known[:, varied], targets)
        # scikit-learn also refuses to score no rows, and that error would tell that there are none.
        padded = np.concatenate([known[:1], asked])[:, varied]
        if label.range:
            outputs[:, 0] = trees.predict(padded)[1:]
        else:
            outputs[:, trees.classes_.astype(int)] = trees.predict_proba(padded)[1:]
    return Predictions(label.task, outputs, truths, label.range or (0.0, 1.0))


def _labelled(
    schema: Schema, label: Label, table: Mapping[str, Column | Floats]
) -> tuple[Floats, Floats]:
    """The other columns, with a category as its cell, and the label of the rows that have one."""
    labels = _labels(schema, label, table[label.column])
    names = [name for name in schema.features if name != label.column]
    matrix = np.empty((len(labels), len(names)))
    for at, name in enumerate(names):
        column = table[name]
        matrix[:, at] = (
            cells_of(schema, {name: column}, [name])[0] if isinstance(column, Text) else column
        )
    return matrix[~np.isnan(labels)], labels[~np.isnan(labels)]


def _labels(schema: Schema, label: Label, column: Column | Floats) -> Floats:
    if not isinstance(column, Text):
        return column.astype(np.float64)
    numbers = dict.fromkeys(map(canonical, ("", *schema.missing)), np.nan)
    numbers |= dict.fromkeys(map(canonical, label.positive or ()), 1)
    numbers |= {canonical(value): at for at, value in enumerate(label.classes or ())}
    otherwise = 0 if label.positive else np.nan
    found = [numbers.get(canonical(value), otherwise) for value in column.values]
    return np.array(found, np.float64).take(column.codes)
