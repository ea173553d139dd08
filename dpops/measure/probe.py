"""Decides from a probe's noised counts whether a delivery is worth a cycle's charge."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from dpops.ledger.stored_results import Counts, Estimate
from dpops.measure import estimates
from dpops.measure.drift_bins import unlisted_bin
from dpops.measure.probe_bins import Cell, ProbeCounts, label_bin_count, probed_columns
from dpops.noise.histogram import Histogram
from dpops.project.schema import Label, Schema, listed_values

# Noise alone passes this many standard deviations about once in 30,000 tests.
_SURE = 4.0
# A class of nobody passes this many once in 3,000 probes, and one of twice as many fails as seldom.
_RARER_DEVIATIONS, _FEWEST_RARER = 3.4, 50
_MAX_NAMED_COLUMNS = 10
_UNIT = "Check its unit, or give it another range in the project file."


class _Rule(NamedTuple):
    """A column is refused if the share of people with these cells is above `share`.

    Attributes:
        before: If given, the serving model's drift bins that held such cells. The rule is then
            about how much the share has grown.
    """

    cells: tuple[Cell, ...]
    share: float
    finding: str
    remedy: str = _UNIT
    before: tuple[int, ...] = ()


def _rules(listed: int) -> list[_Rule]:
    """The rules for a column that lists this many values."""
    fill, unlisted = "Fill it in, or take it out of [features].", "has a value that is not listed"
    return [
        _Rule((Cell.BLANK,), 0.5, "is blank", fill, before=(-1,)),
        _Rule((Cell.ABOVE,), 0.3, "is above {range}", before=(-2,)),
        _Rule((Cell.ABOVE,), 0.5, "is above {range}"),
        _Rule((Cell.BELOW,), 0.5, "is below {range}"),
        _Rule((Cell.TINY,), 0.5, "is under a thousandth of {range}"),
        _Rule((Cell.LOWEST,), 0.4, "is in the lowest hundredth of {range}", before=(0,)),
        _Rule((Cell.LOWEST, Cell.LOW), 0.75, "is in the lowest tenth of {range}", before=(0, 1, 2)),
        _Rule((Cell.UNLISTED,), 0.5, unlisted, "List its values.", before=(unlisted_bin(listed),)),
    ]


def fewest_rarer(label: Label | None, noise: float) -> int:
    """How many people must be outside the commonest class, given the noise of a probe's count."""
    if label is None or label.range:
        return 0
    deviation = noise * math.sqrt(label_bin_count(label) - 1)
    return max(_FEWEST_RARER, math.ceil(_RARER_DEVIATIONS * deviation / 10) * 10)


def refusals(
    counts: ProbeCounts, schema: Schema, people_needed: int, people_before: Estimate | None
) -> list[str]:
    """Return the reasons to refuse the delivery. `people_before` trained the serving model."""
    if reason := _of_people(counts.people, schema.label, people_needed):
        return [reason]
    found = [
        reason
        for name in counts.columns
        if (reason := next(_of_column(counts, probed_columns(schema), name, people_before), None))
    ]
    more = len(found) - _MAX_NAMED_COLUMNS
    return found[:_MAX_NAMED_COLUMNS] + [f"{more:,} more columns have such faults."] * (more > 0)


def _of_people(people: Histogram, label: Label | None, needed: int) -> str | None:
    by_label, blank, noise = people.counts[:-1], people.counts[-1], people.noise
    usable = by_label.sum()
    if blank - usable > _SURE * noise * math.sqrt(len(people.counts)):
        return f"Every feature is blank for {_about(Histogram(people.counts[-1:], noise))}."
    if usable < needed:
        having = "a label and a feature" if label else "a feature"
        return (
            f"It has {_about(Histogram(by_label, noise))} with {having}, and a "
            f"conclusive audit needs {needed:,}. If the files have many more rows, check that "
            "each person has an id of their own, and that labels and features are filled in."
        )
    if label is None or label.range:
        return None
    rarer = Histogram(by_label[by_label.argsort()[:-1]], noise)
    if rarer.total < (fewest := fewest_rarer(label, noise)):
        which = "outside its commonest class"
        which = f"who are {label.names[by_label.argmin()]}" if label.positive else which
        return f'The label "{label.column}" has {_about(rarer)} {which}, and needs {fewest:,}.'
    return None


def _of_column(
    counts: ProbeCounts, schema: Schema, name: str, people_before: Estimate | None
) -> Iterator[str]:
    now, before, people = counts.columns[name], counts.before.get(name), counts.people.total
    bounds = schema.range_of(name)
    for rule in _rules(len(listed_values(schema.features[name]))):
        share = now.counts[list(rule.cells)].sum() / people
        error, earlier, against = now.noise * math.sqrt(len(rule.cells)) / people, 0.0, ""
        if rule.before:
            if not before or not people_before:
                continue
            earlier, its_error = _share(before, rule.before, people_before.value)
            error, against = (
                math.hypot(error, its_error),
                f", against {earlier:.0%} in the serving model's data",
            )
        # Half of the limit is allowed for outright, so that noise never tips a mild change over.
        if share - earlier > max(rule.share, rule.share / 2 + _SURE * error):
            where = "its range [{:g}, {:g}]".format(*bounds) if bounds else "its range"
            yield (
                f'The column "{name}" {rule.finding.format(range=where)} for about '
                f"{min(share, 1):.0%} of people (±{estimates.critical_value() * error:.0%})"
                f"{against}. {rule.remedy}"
            )


def _share(counts: Counts, bins: tuple[int, ...], people: float) -> tuple[float, float]:
    """Return the share of people in these bins, and its standard error."""
    people = max(people, 1)
    share = sum(counts.cells[at] for at in bins if at < len(counts.cells)) / people
    return min(1.0, max(0.0, share)), counts.noise * math.sqrt(len(bins)) / people


def _about(histogram: Histogram) -> str:
    found = estimates.count(histogram)
    return f"about {found.value:,.0f} people ({found.low:,.0f} to {found.high:,.0f})"
