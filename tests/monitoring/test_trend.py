import random

import pytest

from dpops.ledger.stored_results import Estimate
from dpops.monitoring.trend import of_attacks


def aucs(values, margin):
    return [Estimate(value=value, low=value - margin, high=value + margin) for value in values]


@pytest.mark.parametrize(
    ("values", "margin", "outcome"),
    [
        ([], 0.01, "too_few_models"),
        ([0.9], 0.01, "too_few_models"),
        ([0.50, 0.52, 0.54], 0.01, "rising"),
        ([0.50, 0.52, 0.54], 0.05, "steady"),
        ([0.54, 0.52, 0.50], 0.01, "falling"),
        ([0.5, 0.5], 0, "steady"),
    ],
)
def test_a_trend_must_stand_out_from_the_intervals(values, margin, outcome):
    assert of_attacks(aucs(values, margin)).outcome == outcome


def test_two_models_give_their_difference_and_its_interval():
    change = of_attacks(aucs([0.5], 0.03) + aucs([0.6], 0.04)).change
    assert (change.low, change.value, change.high) == pytest.approx((0.05, 0.1, 0.15))


def test_one_vague_model_makes_no_trend():
    assert of_attacks(aucs([0.5] * 3, 0.01) + aucs([0.7], 0.25)).outcome == "steady"


def test_noise_alone_seldom_looks_like_a_rise():
    draw = random.Random(0)
    histories = (aucs([draw.gauss(0.5, 0.01) for _ in range(6)], 0.0196) for _ in range(2000))
    assert sum(of_attacks(history).outcome == "rising" for history in histories) < 0.035 * 2000
