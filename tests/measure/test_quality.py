import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import norm

import dpops
from dpops.measure import estimates
from dpops.measure.predictions import Predictions
from dpops.measure.quality import quality
from dpops.noise.histogram import HistogramQuota

TRIALS = 400


def allowance(noise):
    return HistogramQuota(dpops.Gaussian(noise_multiplier=noise))


def measured(predictions, noise):
    (estimate,) = quality(predictions, allowance(2.6 * noise), allowance(noise))[0].values()
    return estimate


def coverage(found, truth):
    return np.mean([estimate.low <= truth <= estimate.high for estimate in found])


def scored(random, people, auc):
    labels = random.random(people) < 0.2
    scores = random.normal(size=people) + labels * 2**0.5 * norm.ppf(auc) - 2
    return Predictions.from_outputs("binary", expit(scores)[:, None], labels)


@pytest.mark.parametrize(("people", "noise"), [(500, 10), (5000, 10), (5000, 1)])
def test_intervals_of_accuracy_and_error_cover_the_truth(random, people, noise):
    accuracies, errors = [], []
    for _ in range(TRIALS):
        labels = np.where(random.random(people) < 0.7, 0, 2)
        outputs = np.tile([0.5, 0.3, 0.2], (people, 1))
        accuracies.append(measured(Predictions.from_outputs("classes", outputs, labels), noise))
        values = 50 + random.uniform(-20, 20, (people, 1))
        predictions = Predictions.from_outputs("regression", values, np.full(people, 50), (0, 200))
        errors.append(measured(predictions, noise))
    assert 0.92 <= coverage(accuracies, 0.7) <= 0.985
    assert 0.92 <= coverage(errors, 10) <= 0.995


def test_the_count_of_people_covers_the_truth(random):
    found = [estimates.count(allowance(40).histogram(np.zeros(900, int), 1)) for _ in range(TRIALS)]
    assert 0.92 <= coverage(found, 900) <= 0.98


@pytest.mark.parametrize("labels", [[0] * 900 + [1] * 900, [1] * 900 + [0] * 900, [0, 1] * 900])
def test_tied_scores_give_one_half_in_any_order(random, labels):
    tied = Predictions.from_outputs("binary", np.full((1800, 1), 0.3), np.array(labels))
    assert measured(tied, 0.001).value == pytest.approx(0.5, abs=1e-3)


@pytest.mark.parametrize("people", [0, 1, 30])
def test_too_few_people_give_an_interval_that_says_nothing(random, people):
    estimate = measured(scored(random, people, 0.9), 13)
    assert (estimate.low, estimate.high) == (0, 1)
