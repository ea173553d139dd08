"""Computes an attack's ROC figures from two score histograms, with simultaneous bounds.

The error probability is divided among all thresholds tried (Bonferroni), so the bounds still hold
for the best threshold, chosen afterwards.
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
class ScoreHistograms:
    """One attack's scores for members and non-members, counted in the same bins.

    A later bin looks more like a member.
    """

    name: str
    members: Histogram
    non_members: Histogram
    of_class: str | None = None

    @property
    def thresholds(self) -> list[int]:
        """The bin indices to try as thresholds: all of them, or a subset dense in the tails."""
        bins = len(self.members.counts)
        if bins <= _MAX_THRESHOLDS:
            return list(range(1, bins))
        tail = np.geomspace(1, bins / 2, _MAX_THRESHOLDS // 2).astype(int)
        return sorted({*tail, *(bins - tail)})


@dataclass(frozen=True)
class _Rates:
    """The share of a group at or above each threshold, with bounds. The first entry is 1."""

    value: Floats
    low: Floats
    high: Floats

    @classmethod
    def from_histogram(cls, histogram: Histogram, thresholds: list[int], error: float) -> "_Rates":
        # Each of the two bounds can fail by sampling, or by noise on either side of a threshold.
        level = error / max(1, len(thresholds)) / (6 if histogram.noise else 2)
        at, bins = np.array(thresholds, int), len(histogram.counts)
        below = np.concatenate([[0], np.cumsum(histogram.counts)])[at]
        above = histogram.total - below
        reach = -ndtri(level) * histogram.noise
        slack_above, slack_below = reach * np.sqrt(bins - at), reach * np.sqrt(at)
        low = _clopper_pearson_low(above - slack_above, below + slack_below, level)
        high = 1 - _clopper_pearson_low(below - slack_below, above + slack_above, level)
        value = np.minimum.accumulate(np.clip(above / max(histogram.total, 1), 0, 1))
        return cls(*(np.concatenate([[1.0], rates]) for rates in (value, low, high)))


def _clopper_pearson_low(hits: Floats, misses: Floats, level: float) -> Floats:
    """Return the Clopper-Pearson lower bound on a proportion."""
    bound = betaincinv(np.maximum(hits, 1), np.maximum(misses, 0) + 1, level)
    return np.where(hits >= 1, bound, 0.0)


def summarise(
    overall: Sequence[ScoreHistograms], by_class: Sequence[ScoreHistograms], delta: float
) -> Membership:
    """Compute each attack's figures, and the worst case over the attacks in `overall`.

    `certain_auc` and `certain_epsilon` are lower bounds at the stricter levels in
    `false_alarm_rates`.
    """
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


def _attack(scored: ScoreHistograms, error: float, delta: float) -> Attack:
    thresholds = scored.thresholds
    tpr = _Rates.from_histogram(scored.members, thresholds, error / 2)
    fpr = _Rates.from_histogram(scored.non_members, thresholds, error / 2)
    # (ε, δ)-DP implies TPR ≤ e^ε FPR + δ, and likewise TNR ≤ e^ε FNR + δ.
    ratios = np.concatenate(
        [(tpr.low - delta) / fpr.high, ((1 - fpr.high - delta) / (1 - tpr.low + 1e-300))]
    )
    return Attack(
        name=scored.name,
        of_class=scored.of_class,
        auc=estimates.auc(scored.members, scored.non_members, 1 - error),
        advantage=_clamped(
            (tpr.value - fpr.value).max(),
            (tpr.low - fpr.high).max(),
            (tpr.high - fpr.low).max(),
        ),
        true_positive_rate={f"{f:g}": _tpr_at(f, tpr, fpr) for f in FALSE_POSITIVE_RATES},
        epsilon_lower_bound=float(np.log(max(1.0, ratios.max()))),
        curve=[(0, 0), *zip(fpr.value[::-1].round(5), tpr.value[::-1].round(5), strict=True)],
    )


def _tpr_at(rate: float, tpr: _Rates, fpr: _Rates) -> Estimate:
    """Estimate the true positive rate at the false positive rate `rate`."""
    # An attack that drops a random share of its guesses lowers both rates in proportion.
    low = (tpr.low * np.minimum(1, rate / fpr.high)).max()
    value = np.interp(rate, [0, *fpr.value[::-1]], [0, *tpr.value[::-1]])
    return _clamped(float(value), low, max(low, tpr.high[fpr.low >= rate].min()))


def _clamped(value: float, low: float, high: float) -> Estimate:
    return Estimate(value=min(max(value, low), high), low=low, high=high)
