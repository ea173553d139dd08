"""Lists the membership attacks for each kind of label, and how many histograms they need."""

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
# The attacks on a synthetic table.
TABLE_ATTACKS = ("density", "copies")


def histograms_for(task: Task) -> int:
    """Count the histograms: one for each attack, and a classifier's one for the loss by class."""
    return len(ATTACKS[task]) + (task != "regression")
