"""A model's held-out figures in words, for the command line and the request for approval."""

from collections.abc import Iterator

from dpops.ledger.stored_results import Comparison, Measurement, Subgroup
from dpops.monitoring.formatting import TITLES

LIKE_CHANCE = "This model cannot be told from chance: its interval reaches what guessing scores."


def title(measurement: Measurement, figure: str) -> str:
    """A figure's name. For a synthetic table, it says which model the figure is of."""
    is_downstream = "marginal_error" in measurement.quality and figure != "marginal_error"
    return TITLES[figure] + " of a model trained on its rows" * is_downstream


def comparison(found: Comparison) -> str:
    blank = ", ".join(f'"{name}"' for name in found.blank_columns)
    return (
        f"{TITLES[found.figure]} {found.difference.signed} against model {found.reference[:12]}, "
        "on the same people"
    ) + (f"; the data no longer has its {blank}" if blank else "")


def subgroup_name(group: Subgroup) -> str:
    return f"{group.column}: {'any other value, or none' if group.value is None else group.value}"


def subgroup(group: Subgroup) -> str:
    quality = f"{TITLES[group.figure]} {group.quality}" if group.quality else "too few people"
    return f"{quality}; about {group.people.value:,.0f} held out"


def facts(measurement: Measurement) -> Iterator[tuple[str, str]]:
    """Yield a title and a line for each figure besides the model's overall quality."""
    if measurement.like_chance:
        yield "Warning", LIKE_CHANCE
    if measurement.comparison:
        yield "Change", comparison(measurement.comparison)
    for group in measurement.subgroups:
        yield f"Quality for {subgroup_name(group)}", subgroup(group)
    for cut in measurement.thresholds:
        shares = f"flags {cut.flagged}, with precision {cut.precision} and recall {cut.recall}"
        yield f"A score above {cut.score:g}", shares
