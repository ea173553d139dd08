"""How figures are named and written wherever people read them."""

import math

FIGURES = {"auc": "AUC", "accuracy": "accuracy", "mae": "mean absolute error"}


def epsilon(value: float) -> str:
    """Rounded up, since a figure rounded down would claim more privacy than there is."""
    return f"{math.ceil(value * 1000 - 1e-9) / 1000:.3f}"
