"""The AUC at the noise of ε = 1. `benchmarks.auc` has more draws, sizes and kinds of score."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import dpops
from dpops.measure.auc import expected_margin, fit_roc
from dpops.measure.ranks import Ranking
from dpops.noise.histogram import HistogramQuota

FOUR_CYCLES, TWELVE_CYCLES, FAINT = 14.0, 24.2, 0.001
SHAPES = {
    "strong": lambda normal, labels: 2 * (normal + 1.7 * labels) - 3,
    "chance": lambda normal, labels: normal - 1,
    "narrow": lambda normal, labels: 0.05 * (normal + 1.5 * labels) - 2,
    "two values": lambda normal, labels: 2.0 * (normal + 1.5 * labels > 1) - 2,
    "unequal spreads": lambda normal, labels: normal * (1 + 2 * labels) + 2 * labels - 2,
}


def quota(noise, count=1):
    return HistogramQuota(dpops.Gaussian(noise_multiplier=noise, count=count))


def measure_auc(scores, labels, rank_quota, count_quota):
    return fit_roc(scores, labels, Ranking.measure(scores, rank_quota), count_quota).auc()


def measured(scores, labels, noise):
    return measure_auc(scores, labels, quota(3.74 * noise), quota(noise))


def drawn(random, shape, people, positives=0.25):
    labels = (random.random(people) < positives).astype(int)
    return SHAPES[shape](random.normal(size=people), labels), labels


@pytest.mark.parametrize("shape", SHAPES)
def test_a_thousand_of_the_rarer_class_give_little_bias_and_honest_intervals(random, shape):
    truth = roc_auc_score(*drawn(random, shape, 200_000)[::-1])
    found = [measured(*drawn(random, shape, 4000), TWELVE_CYCLES) for _ in range(100)]
    errors = np.array([estimate.value - truth for estimate in found])
    # The mean of so few draws has an error of its own, so allow twice that.
    assert abs(errors.mean()) <= 0.01 + 2 * errors.std() / len(errors) ** 0.5
    assert errors.std() < 0.035
    assert np.mean([estimate.low <= truth <= estimate.high for estimate in found]) >= 0.93


@pytest.mark.parametrize("shape", SHAPES)
def test_faint_noise_gives_almost_the_exact_auc(random, shape):
    scores, labels = drawn(random, shape, 5000)
    exact = roc_auc_score(labels, scores)
    assert measured(scores, labels, FAINT).value == pytest.approx(exact, abs=0.004)


def test_scores_too_close_to_resolve_are_not_taken_for_chance(random):
    scores, labels = drawn(random, "strong", 20_000)
    estimate = measured(1e-6 * scores + 0.5, labels, FOUR_CYCLES)
    assert estimate.high > roc_auc_score(labels, scores)


@pytest.mark.parametrize("people", [3000, 30_000])
def test_the_forecast_is_near_the_intervals_width(random, people):
    found = [measured(*drawn(random, "strong", people, 0.1), FOUR_CYCLES) for _ in range(20)]
    margin = np.median([estimate.high - estimate.low for estimate in found]) / 2
    assert expected_margin(0.9 * people, 0.1 * people, FOUR_CYCLES) == pytest.approx(margin, 0.4)


@pytest.mark.parametrize("noise", [FAINT, FOUR_CYCLES, 1e9])
@pytest.mark.parametrize("people", [0, 1, 2000])
@pytest.mark.parametrize("positives", [0, 0.5, 1])
def test_any_input_gives_an_ordered_interval_for_one_of_each_quota(
    random, noise, people, positives
):
    scores = random.choice([np.nan, -np.inf, np.inf, -27.6, 27.6, 0], people)
    labels, quotas = (
        (random.random(people) < positives).astype(int),
        [quota(noise, 2) for _ in "ab"],
    )
    estimate = measure_auc(scores, labels, *quotas)
    assert 0 <= estimate.low <= estimate.value <= estimate.high <= 1
    assert [each.left for each in quotas] == [1, 1]
    if positives != 0.5:
        assert (estimate.low, estimate.high) == (0, 1)


@pytest.mark.parametrize("spread", [0.1, 1, 5])
def test_ranks_keep_the_order_and_are_about_uniform_at_any_scale(random, spread):
    scores = np.sort(spread * random.normal(size=10_000) - 2)
    ranking = Ranking.measure(scores, quota(50))
    ranks, people = ranking.ranks(scores), ranking.people
    assert (np.diff(ranks) >= 0).all()
    assert ranks == pytest.approx(np.linspace(0, 1, 10_000), abs=0.15)
    assert people == pytest.approx(10_000, rel=0.05)
