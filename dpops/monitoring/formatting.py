"""How figures are named and written wherever people read them."""

from dpops.accounting.rounding import epsilon as epsilon
from dpops.accounting.rounding import lower_bound as lower_bound
from dpops.monitoring.parties import Party
from dpops.project.figures import FIGURES

TITLES = {name: figure.title for name, figure in FIGURES.items()}


def setting(value: float) -> str:
    """A limit as its owner wrote it: 1e-06, and never 0.000."""
    return f"{value:.15g}"


def allowance(party: Party) -> str:
    if party.allowance is None:
        return "none given"
    past = ", overdrawn" if party.past_allowance else ""
    return f"{setting(party.allowance)}, {party.used:.1%} used{past}"
