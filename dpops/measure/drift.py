"""Measures drift between two sets of noised histograms. All of this is post-processing.

The distance is the largest change in the share of people in one bin or, if bins are ordered, below
one edge. Each such change is close to normal, so the Bonferroni correction gives intervals and a
test that hold for all of them at once, however the columns are correlated.
"""

from collections.abc import Sequence

import numpy as np
from scipy.stats import norm

from dpops.ledger.stored_results import Counts, Drift, DriftOutcome, Estimate, Shift
from dpops.measure.estimates import CONFIDENCE, critical_value
from dpops.noise.histogram import Floats

# The normal approximation needs this many people, and a count this many times its own noise.
_FEWEST_PEOPLE, _MIN_SIGNAL_TO_NOISE = 30, 4.0
# "stable" rules out a distance this far above the threshold.
_SLACK = 0.15


def compare(
    digest: str, reference: Sequence[Counts], new: Sequence[Counts], threshold: float
) -> Drift:
    """Compare each histogram in `new` with the reference histogram of the same kind and name.

    All histograms on one side must count the same people.
    """
    before = {(counts.kind, counts.name): counts for counts in reference}
    people = _people(reference), _people(new)
    enough = all(
        n > max(_FEWEST_PEOPLE, _MIN_SIGNAL_TO_NOISE * variance**0.5) for n, variance in people
    )
    shifts = []
    for counts in new:
        distance, p_value = Estimate(value=0, low=0, high=1), 1.0
        if enough:
            pair = before[counts.kind, counts.name], counts
            distance, p_value = _distance(pair, people, columns=len(new))
        shifts.append(
            Shift(
                name=counts.name,
                kind=counts.kind,
                distance=distance,
                p_value=p_value,
                outcome=_outcome(distance, p_value, threshold),
            )
        )
    worst_first: tuple[DriftOutcome, ...] = ("drift", "too_little_data", "stable")
    outcome = min((shift.outcome for shift in shifts), key=worst_first.index)
    return Drift(reference=digest, outcome=outcome, shifts=shifts)


def _outcome(distance: Estimate, p_value: float, threshold: float) -> DriftOutcome:
    if p_value < 1 - CONFIDENCE and distance.value >= threshold:
        return "drift"
    return "stable" if distance.high < min(1, threshold + _SLACK) else "too_little_data"


def _people(histograms: Sequence[Counts]) -> tuple[float, float]:
    """Estimate the number of people from all the histograms' totals, with its variance."""
    weights = np.array([1 / (len(h.cells) * h.noise**2) for h in histograms])
    totals = np.array([sum(h.cells) for h in histograms])
    return float(weights @ totals / weights.sum()), float(1 / weights.sum())


def _distance(
    pair: Sequence[Counts], people: Sequence[tuple[float, float]], columns: int
) -> tuple[Estimate, float]:
    """Return one column's distance and p-value, corrected for testing `columns` columns."""
    size = len(pair[0].cells)
    sets = np.eye(size)[: 1 if size == 2 else size]
    if pair[0].ordered:
        sets = np.vstack([sets, np.tri(size)[1:-2]])
    (old, old_noise), (new, new_noise) = (
        _shares(counts, sets, *n) for counts, n in zip(pair, people, strict=True)
    )
    # Use the larger variance for both sides, since a few people who all agree show none.
    spread = np.maximum(0, np.maximum(old * (1 - old), new * (1 - new)))
    error = np.sqrt(old_noise + new_noise + sum((spread + 1 / n) / n for n, _ in people))
    change, tests = np.abs(new - old), len(sets) * columns
    margin = critical_value(1 - (1 - CONFIDENCE) / tests) * error
    value, low, high = (float(np.clip((change + m).max(), 0, 1)) for m in (0, -margin, margin))
    p_value = min(1.0, 2 * tests * float(norm.sf((change / error).max())))
    return Estimate(value=value, low=low, high=high), p_value


def _shares(counts: Counts, sets: Floats, people: float, variance: float) -> tuple[Floats, Floats]:
    """Return the share of people in each set of bins, and the variance that noise gives it."""
    bins, part = np.array(counts.cells), sets.mean(axis=1)
    # A histogram's total differs from the number of people by noise: take it evenly off the bins.
    shares = (sets @ bins - part * (bins.sum() - people)) / people
    noise = counts.noise**2 * len(bins) * part * (1 - part) + variance * (shares - part) ** 2
    return shares, noise / people**2
