import numpy as np
import pytest

import dpops
from dpops.measure.ranges import find_range
from dpops.noise.histogram import HistogramQuota

PEOPLE = 30_000
SHAPES = {
    "ages": lambda random: random.integers(18, 91, PEOPLE),
    "amounts": lambda random: random.lognormal(8, 0.7, PEOPLE),
    "signed": lambda random: random.normal(0, 3, PEOPLE),
    "negative": lambda random: random.normal(-500, 50, PEOPLE),
    "tiny": lambda random: random.uniform(0, 1e-4, PEOPLE),
    "counts": lambda random: random.poisson(0.7, PEOPLE),
    "flags": lambda random: random.integers(0, 2, PEOPLE),
}


def found(values):
    allowance = HistogramQuota(dpops.Gaussian(noise_multiplier=50, count=2))
    return find_range(np.asarray(values, np.float32), allowance)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_range_holds_most_values_without_being_loose(random, shape):
    for _ in range(20):
        values = SHAPES[shape](random)
        low, high = found(values)
        assert np.mean((low <= values) & (values <= high)) > 0.95
        assert high - low < 3 * np.ptp(values)


def test_one_persons_value_does_not_show(random):
    _, high = found([*random.uniform(0, 100, PEOPLE), 987654321, np.inf, np.nan])
    assert high < 200


@pytest.mark.parametrize("values", [[], [5.0] * 20, [np.nan] * PEOPLE, [0.0] * PEOPLE])
def test_no_range_is_dummy_from_too_little(random, values):
    assert found(values) is None


def test_a_constant_gets_a_range_around_it(random):
    low, high = found([7.0] * PEOPLE)
    assert low < 7 < high
