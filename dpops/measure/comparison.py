"""Compares two models on the same held-out people, by one clipped sum of paired differences.

What makes a person easy or hard for both models cancels in their difference, so the result is far
more precise than the gap between two separate figures.

The constants were chosen by simulation: run `benchmarks.comparison` after changing one.
"""

import math

import numpy as np

from dpops.ledger.stored_results import Estimate
from dpops.measure.auc import RocFit
from dpops.measure.estimates import critical_value, scaled
from dpops.measure.predictions import Predictions
from dpops.noise.generator import Generator
from dpops.noise.histogram import Floats, HistogramQuota

# Each person's difference, in [-1, 1], is rounded at random to one of these knots.
_KNOTS = np.linspace(-1, 1, 201)
# How a vector's squared norm is divided among the difference, its square and a constant. The AUC
# needs no constant, because its fit has counted the people.
_FOR_AUC, _FOR_MEANS = np.array([0.92, 0.08, 0]), np.array([0.75, 0.1, 0.15])
# Differences of placements are clipped to this, unless the noise is too small to matter.
_LEAST_CLIP, _NEGLIGIBLE_NOISE = 0.5, 0.002
_UNKNOWN = Estimate(value=0, low=-1, high=1)


def compare_aucs(
    candidate: Predictions,
    serving: Predictions,
    fits: tuple[RocFit, RocFit],
    quota: HistogramQuota,
) -> Estimate:
    """Estimate the candidate's AUC minus the serving model's. Spends one histogram of the quota.

    The gap between the two fits is a first guess. Each person then reports how their own placements
    under the two models depart from it, which leaves an error of second order in those of the fits.
    """
    (own, other), classes = fits, candidate.classes
    guess, rarer = own.fitted_auc - other.fitted_auc, float(own.totals.min())
    differences = own.placements_of(candidate.log_odds, classes)
    differences -= other.placements_of(serving.log_odds, classes)
    clip = min(1.0, max(_LEAST_CLIP, _NEGLIGIBLE_NOISE * rarer / quota.noise))
    # The larger class is scaled down, so that one sum holds the means of both.
    weighted = (differences - guess) * (rarer / own.totals)[classes] / clip
    total, variance, _ = _sums(weighted, _FOR_AUC, quota)
    if not own.has_enough_people:
        return _UNKNOWN.model_copy(update={"value": guess})
    value, error = guess + clip * total / rarer, clip * math.sqrt(variance) / rarer
    # The serving model's fit is rough, which leaves errors of second order. Clipping biases a large
    # difference by up to a twentieth.
    roughness = other.noise / rarer
    margin = math.hypot(
        critical_value() * math.hypot(error, 0.15 * (value - guess), roughness**2),
        0.16 * (1 - clip) * value,
        own.unresolved,
        other.unresolved,
    )
    return _bounded(value, margin)


def compare_means(candidate: Predictions, serving: Predictions, quota: HistogramQuota) -> Estimate:
    """Estimate the difference in accuracy or in mean absolute error. Spends one histogram."""
    if candidate.task == "regression":
        differences = candidate.errors - serving.errors
    else:
        differences = candidate.right.astype(np.float64) - serving.right
    total, variance, people = _sums(differences, _FOR_MEANS, quota)
    people_noise, found = quota.noise / math.sqrt(_FOR_MEANS[2]), _UNKNOWN
    if people > max(4 * people_noise, 10):
        value = total / people
        error = math.sqrt(variance + (value * people_noise) ** 2) / people
        found = _bounded(value, critical_value() * error)
    return scaled(found, candidate.label_width)


def expected_auc_error(negatives: float, positives: float, noise: float) -> float:
    """Predict the standard error of a difference in AUC between two like models."""
    rarer = min(negatives, positives)
    clip = min(1.0, max(_LEAST_CLIP, _NEGLIGIBLE_NOISE * rarer / noise))
    # A person's placements under two like models differ by about 0.2.
    sampling = 0.2**2 * (1 / negatives + 1 / positives)
    return math.sqrt(sampling + 1.2 * (clip * noise / rarer) ** 2 / _FOR_AUC[0])


def expected_mean_error(people: float, noise: float) -> float:
    """Predict the standard error of a difference in accuracy, or in error over the range."""
    return math.sqrt(0.1 / people + (noise / people) ** 2 / _FOR_MEANS[0])


def _sums(differences: Floats, shares: Floats, quota: HistogramQuota) -> tuple[float, float, float]:
    """Return the noised sum of the clipped differences, its variance, and the number of people."""
    place = np.interp(differences, _KNOTS, np.arange(len(_KNOTS)))
    knots = (place + Generator().uniform(len(place))).astype(np.int64)
    heights = np.sqrt(shares)
    vectors = heights * np.column_stack([_KNOTS, _KNOTS**2, np.ones_like(_KNOTS)])
    total, squares, people = quota.clipped_sum(knots, vectors) / np.where(shares, heights, 1)
    # The sum of squares is noised too, so it is taken to be somewhat larger than it came out.
    sampling = max(squares, 0) + quota.noise / heights[1] + 1
    return float(total), float(sampling + quota.noise**2 / shares[0]), float(people)


def _bounded(value: float, margin: float) -> Estimate:
    value = min(1.0, max(-1.0, value))
    return Estimate(value=value, low=max(-1.0, value - margin), high=min(1.0, value + margin))
