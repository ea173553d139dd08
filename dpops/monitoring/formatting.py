"""How figures are named and written wherever people read them."""

import math

from dpops.monitoring.parties import Party

FIGURES = {"auc": "AUC", "accuracy": "accuracy", "mae": "mean absolute error"}


def epsilon(value: float) -> str:
    """Rounded up, since a figure rounded down would claim more privacy than there is."""
    return "∞" if math.isinf(value) else f"{math.ceil(value * 1000 - 1e-9) / 1000:.3f}"


def lower_bound(value: float) -> str:
    """Rounded down, since no more than that was proved."""
    return f"{math.floor(value * 1000) / 1000:.3f}"


def setting(value: float) -> str:
    """A limit as its owner wrote it: 1e-06, and never 0.000."""
    return f"{value:.15g}"


def allowance(party: Party) -> str:
    if party.allowance is None:
        return "none given"
    past = ", overdrawn" if party.past_allowance else ""
    return f"{setting(party.allowance)}, {party.used:.1%} used{past}"
