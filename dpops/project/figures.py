"""The quality metrics that are measured on held-out people, and the `[gate]` key of each."""

from typing import NamedTuple

from dpops.project.schema import Task


class Figure(NamedTuple):
    """A quality metric. It is the main metric for labels of the kind `task`, if it has one."""

    title: str
    task: Task | None
    gate_key: str
    higher_is_better: bool


FIGURES = {
    "auc": Figure("AUC", "binary", "min_auc", True),
    "accuracy": Figure("accuracy", "classes", "min_accuracy", True),
    "mae": Figure("mean absolute error", "regression", "max_mae", False),
    "marginal_error": Figure("error of marginals", None, "max_marginal_error", False),
}


def main_figure(task: Task | None) -> str:
    """The name of the metric by which models for this kind of label, or for none, are judged."""
    return next(name for name, figure in FIGURES.items() if figure.task == task)
