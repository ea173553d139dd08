"""Formatting of figures for the command line, the pages and the report."""

from dpops.accounting.rounding import epsilon as epsilon
from dpops.accounting.rounding import lower_bound as lower_bound
from dpops.monitoring.parties import Party
from dpops.project.figures import FIGURES

TITLES = {name: figure.title for name, figure in FIGURES.items()}


def setting(value: float) -> str:
    """Format a configured value without rounding it: 1e-06, not 0.000."""
    return f"{value:.15g}"


def allowance(party: Party) -> str:
    """Describe a party's allowance and how much of it is used."""
    if party.allowance is None:
        return "none given"
    past = ", overdrawn" if party.past_allowance else ""
    return f"{setting(party.allowance)}, {party.used:.1%} used{past}"
