"""Direct checks of the mechanisms behind a synthetic table. They use dummy people, and are free."""

import math
from collections.abc import Iterator
from copy import copy
from dataclasses import replace

import numpy as np
from scipy.stats import binom

from dpops.accounting.mechanisms import Gaussian
from dpops.accounting.mechanisms.searches import Selection, ThresholdedHistogram
from dpops.audit.canaries import large_enough
from dpops.audit.false_alarm_rates import EXACT_CHECK
from dpops.data.columns import Text
from dpops.learners.sums import RecordedSums
from dpops.learners.synthetic.counts import PeoplesCells
from dpops.ledger.stored_results import Check
from dpops.measure.domain_search import category_domain
from dpops.noise.histogram import Floats, HistogramQuota
from dpops.noise.searches import SelectionQuota, ThresholdQuota

_TRIALS = 2_000
# The δ at which a threshold is tested. The charged one is too small for any test to see.
_TESTED_DELTA = 0.02


def noise_check(used: dict[str, tuple[HistogramQuota, Gaussian]]) -> Check:
    """Check that each of these quotas adds fresh noise, of the scale that it was charged for."""
    faulty = [name for name, pair in used.items() if not large_enough(list(_noises(*pair)))]
    detail = f"{', '.join(faulty) or 'no histogram'} got less noise than was charged"
    return Check(name="noise of histograms", passed=not faulty, detail=detail)


def _noises(quota: HistogramQuota, charged: Gaussian) -> Iterator[Floats]:
    (spare := copy(quota)).left = 2
    nobody = np.zeros(0, np.int64)
    first, second = (
        spare.histogram(nobody, _TRIALS).counts / charged.noise_multiplier for _ in "12"
    )
    yield from (first, (first - second) / math.sqrt(2), (first[::2] - first[1::2]) / math.sqrt(2))


def threshold_check(charged: ThresholdedHistogram) -> Check:
    """Check how often the search shows a value that one person has, or that only outsiders have."""
    values = np.array([f"dummy {number}" for number in range(2 * _TRIALS)], object)
    column = Text(values, np.arange(_TRIALS))
    tested = replace(charged, delta=_TESTED_DELTA, count=1)
    shown = set(category_domain(column, (), ThresholdQuota(tested)).values or ())
    # The threshold is set for the charged noise, so too few values pass it if there is less.
    least, most = (
        binom.ppf(EXACT_CHECK, _TRIALS, _TESTED_DELTA),
        binom.isf(EXACT_CHECK, _TRIALS, _TESTED_DELTA),
    )
    return Check(
        name="rare values",
        passed=bool(least <= len(shown) <= most and shown.isdisjoint(values[_TRIALS:])),
        detail=f"{len(shown):,} of {_TRIALS:,} values that one person has were shown at "
        f"δ = {_TESTED_DELTA:g}, where {_TESTED_DELTA * _TRIALS:g} are expected",
    )


def selection_check(charged: Selection) -> Check:
    """Check that a marginal whose error is lower by the noise's scale is still chosen at times."""
    gap = max(1, round(charged.noise_multiplier))
    quota = SelectionQuota(replace(charged, count=_TRIALS))
    people = PeoplesCells(np.zeros((2, 1), np.int16), (1, 1), RecordedSums([], 0), quota)
    expected = [((0,), np.ones(1)), ((1,), np.ones(1) + gap)]
    lower = sum(
        people.choose(expected, np.zeros(2), lambda _: True) == (0,) for _ in range(_TRIALS)
    )
    chance = math.exp(-np.logaddexp(0, gap / charged.noise_multiplier))
    return Check(
        name="selection",
        passed=bool(lower >= binom.ppf(EXACT_CHECK, _TRIALS, chance)),
        detail=f"the lesser of two errors was chosen {lower:,} times in {_TRIALS:,}, where "
        f"{chance * _TRIALS:.0f} are expected",
    )


def replay_check(same: bool) -> Check:
    which = "the same" if same else "other"
    detail = f"the noised counts without the rows give {which} domains and shares"
    return Check(name="counts alone", passed=same, detail=detail)
