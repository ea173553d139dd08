"""The quality figures that are measured on held-out people, and the `[gate]` limit on each."""

from typing import NamedTuple

from dpops.project.schema import Task


class Figure(NamedTuple):
    """One measure of a model's quality. `task` is the kind of label whose main figure it is."""

    title: str
    task: Task
    gate_key: str
    higher_is_better: bool


FIGURES = {
    "auc": Figure("AUC", "binary", "min_auc", True),
    "accuracy": Figure("accuracy", "classes", "min_accuracy", True),
    "mae": Figure("mean absolute error", "regression", "max_mae", False),
}
