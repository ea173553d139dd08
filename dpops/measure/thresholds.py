"""Precision, recall and the calibration curve, from each class's noised histogram of scores."""

import numpy as np
from scipy.special import expit, logit

from dpops.ledger.stored_results import Estimate, ScoreBand, Threshold
from dpops.measure import estimates
from dpops.measure.ranks import Ranking
from dpops.noise.histogram import Floats, Histogram

# The shares of people to flag, in the order in which they are taken as the noise allows more bins.
_FLAGGED = (0.5, 0.25, 0.1, 0.75, 0.05, 0.37, 0.17, 0.02, 0.62, 0.87, 0.01, 0.005, 0.002, 0.001)
_FEWEST = 3


def choose_thresholds(ranking: Ranking, noise: float) -> Floats:
    """Return rising probabilities, rounded for people to read, at which to cut the scores."""
    count = max(_FEWEST, round((ranking.people / noise) ** 0.5 / 2.5))
    large = [share for share in _FLAGGED[_FEWEST:] if share * ranking.people > 10 * noise]
    shares = np.array([*_FLAGGED[:_FEWEST], *large][:count])
    exact = expit(np.clip(ranking.quantiles(1 - shares), -12, 12))
    digits = 2 - np.floor(np.log10(np.minimum(exact, 1 - exact))).astype(int)
    return np.unique([round(float(p), int(n)) for p, n in zip(exact, digits, strict=True)])


def at_thresholds(cuts: Floats, negatives: Histogram, positives: Histogram) -> list[Threshold]:
    """Estimate what each threshold flags. The histograms have a bin below and above each cut."""
    noise, bins = positives.noise, np.arange(len(cuts) + 1)
    everyone = Histogram(np.concatenate([negatives.counts, positives.counts]), noise)
    return [
        Threshold(
            score=cut,
            flagged=estimates.mean(everyone, np.tile(bins > at, 2).astype(float)),
            precision=_share_positive(negatives, positives, slice(at + 1, None)),
            recall=estimates.mean(positives, (bins > at).astype(float)),
        )
        for at, cut in enumerate(cuts)
    ]


def calibration_curve(
    cuts: Floats, negatives: Histogram, positives: Histogram, ranking: Ranking
) -> list[ScoreBand]:
    """Estimate the share of positives between each two thresholds."""
    ends, ranks = [0, *cuts, 1], [0, *ranking.ranks(logit(cuts)), 1]
    bands = []
    for at in range(len(cuts) + 1):
        inside = np.linspace(ranks[at], ranks[at + 1], 41)[1::2]
        low, high = ends[at], ends[at + 1]
        mean = float(np.clip(expit(ranking.quantiles(inside)).mean(), low, high))
        share = _share_positive(negatives, positives, slice(at, at + 1))
        bands.append(ScoreBand(score=Estimate(value=mean, low=low, high=high), positives=share))
    return bands


def _share_positive(negatives: Histogram, positives: Histogram, bins: slice) -> Estimate:
    counts = np.concatenate([negatives.counts[bins], positives.counts[bins]])
    return estimates.mean(Histogram(counts, positives.noise), np.repeat([0.0, 1], len(counts) // 2))
