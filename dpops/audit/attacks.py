"""Which attacks a kind of label allows, and the histograms that they take."""

from dpops.project.schema import Task

MAX_REPORTED_CLASSES = 20
# An audit is inconclusive if the interval of its AUC is wider than this.
WIDEST_INTERVAL = 0.2

# With two classes, entropy and confidence order people alike, so they are one attack.
ATTACKS: dict[Task, tuple[str, ...]] = {
    "binary": ("loss", "confidence", "calibrated"),
    "classes": ("loss", "confidence", "entropy", "calibrated"),
    "regression": ("loss", "calibrated"),
}


def histograms_for(task: Task) -> int:
    """One for each attack, and one for the loss by class."""
    return len(ATTACKS[task]) + (task != "regression")
