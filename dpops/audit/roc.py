"""An attack's figures from two histograms of its score, with bounds that hold all at once.

Every threshold tried gets a share of the error, so picking the best one afterwards is honest.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, ndtri

from dpops.audit import false_alarm_rates
from dpops.ledger.stored_results import Attack, Estimate, Membership
from dpops.measure import estimates
from dpops.noise.histogram import Floats, Histogram

FALSE_POSITIVE_RATES = (0.1, 0.01, 0.001)
_ERROR = 1 - estimates.CONFIDENCE
_MAX_THRESHOLDS = 100


@dataclass(frozen=True)
class Scored:
    """Members' and non-members' counts in the same cells; a later cell looks more like a member."""

    name: str
    members: Histogram
    non_members: Histogram
    of_class: str | None = None

    @property
    def thresholds(self) -> list[int]:
        """The cells from which on the attack says "member": all, or a choice dense in the tails."""
        cells = len(self.members.counts)
        if cells <= _MAX_THRESHOLDS:
            return list(range(1, cells))
        tail = np.geomspace(1, cells / 2, _MAX_THRESHOLDS // 2).astype(int)
        return sorted({*tail, *(cells - tail)})


@dataclass(frozen=True)
class _Rates:
    """The share of a group at or above each threshold, after a first that takes everyone."""

    value: Floats
    low: Floats
    high: Floats

    @classmethod
    def from_histogram(cls, histogram: Histogram, thresholds: list[int], error: float) -> "_Rates":
        # Each end can miss through sampling, or through the noise on either side of a threshold.
        level = error / max(1, len(thresholds)) / (6 if histogram.noise else 2)
        at, cells = np.array(thresholds, int), len(histogram.counts)
        below = np.concatenate([[0], np.cumsum(histogram.counts)])[at]
        above = histogram.total - below
        reach = -ndtri(level) * histogram.noise
        slack_above, slack_below = reach * np.sqrt(cells - at), reach * np.sqrt(at)
        low = _least_share(above - slack_above, below + slack_below, level)
        high = 1 - _least_share(below - slack_below, above + slack_above, level)
        value = np.minimum.accumulate(np.clip(above / max(histogram.total, 1), 0, 1))
        return cls(*(np.concatenate([[1.0], rates]) for rates in (value, low, high)))


def _least_share(hits: Floats, misses: Floats, level: float) -> Floats:
    """Clopper and Pearson's lower bound."""
    bound = betaincinv(np.maximum(hits, 1), np.maximum(misses, 0) + 1, level)
    return np.where(hits >= 1, bound, 0.0)


def summarise(overall: Sequence[Scored], by_class: Sequence[Scored], delta: float) -> Membership:
    attacks = [_attack(scored, _ERROR / len(overall), delta) for scored in overall]
    strict = [
        _attack(scored, false_alarm_rates.ATTACK_EPSILON / len(overall), delta).epsilon_lower_bound
        for scored in overall
    ]
    confidence = 1 - 2 * false_alarm_rates.ATTACK_AUC / len(overall)
    return Membership(
        attacks=attacks,
        by_class=[_attack(scored, _ERROR / len(by_class), delta) for scored in by_class],
        auc=Estimate(
            value=max(attack.auc.value for attack in attacks),
            low=max(attack.auc.low for attack in attacks),
            high=max(attack.auc.high for attack in attacks),
        ),
        epsilon_lower_bound=max(attack.epsilon_lower_bound for attack in attacks),
        certain_auc=max(estimates.auc(s.members, s.non_members, confidence).low for s in overall),
        certain_epsilon=max(strict),
    )


def _attack(scored: Scored, error: float, delta: float) -> Attack:
    thresholds = scored.thresholds
    hits = _Rates.from_histogram(scored.members, thresholds, error / 2)
    alarms = _Rates.from_histogram(scored.non_members, thresholds, error / 2)
    # (ε, δ)-privacy bounds the true rate by e^ε times the false one plus δ, for either answer.
    ratios = np.concatenate(
        [(hits.low - delta) / alarms.high, ((1 - alarms.high - delta) / (1 - hits.low + 1e-300))]
    )
    return Attack(
        name=scored.name,
        of_class=scored.of_class,
        auc=estimates.auc(scored.members, scored.non_members, 1 - error),
        advantage=_within(
            (hits.value - alarms.value).max(),
            (hits.low - alarms.high).max(),
            (hits.high - alarms.low).max(),
        ),
        true_positive_rate={f"{f:g}": _hits_at(f, hits, alarms) for f in FALSE_POSITIVE_RATES},
        epsilon_lower_bound=float(np.log(max(1.0, ratios.max()))),
        curve=[(0, 0), *zip(alarms.value[::-1].round(5), hits.value[::-1].round(5), strict=True)],
    )


def _hits_at(rate: float, hits: _Rates, alarms: _Rates) -> Estimate:
    # Passing over a random part of its guesses lowers both of an attack's rates in proportion.
    low = (hits.low * np.minimum(1, rate / alarms.high)).max()
    value = np.interp(rate, [0, *alarms.value[::-1]], [0, *hits.value[::-1]])
    return _within(float(value), low, max(low, hits.high[alarms.low >= rate].min()))


def _within(value: float, low: float, high: float) -> Estimate:
    return Estimate(value=min(max(value, low), high), low=low, high=high)
