"""The quality metrics that are measured on held-out people, and the `[gate]` key of each."""

from typing import NamedTuple

from dpops.project.schema import Task


class Figure(NamedTuple):
    """A quality metric. It is the main metric for labels of the kind `task`."""

    title: str
    task: Task
    gate_key: str
    higher_is_better: bool


FIGURES = {
    "auc": Figure("AUC", "binary", "min_auc", True),
    "accuracy": Figure("accuracy", "classes", "min_accuracy", True),
    "mae": Figure("mean absolute error", "regression", "max_mae", False),
}


def main_figure(task: Task) -> str:
    """The name of the metric by which models for this kind of label are judged."""
    return next(name for name, figure in FIGURES.items() if figure.task == task)
