import numpy as np
import pytest

import dpops
from dpops.accounting.rdp import price
from dpops.audit import false_alarm_rates, one_run
from dpops.audit.canaries import one_run_test, score_checks
from dpops.learners.dp_sgd.canaries import CANARIES


@pytest.mark.parametrize(
    ("canaries", "guesses", "right", "delta", "bound"),
    [
        (100, 100, 75, 0, 0.7022),
        (100, 100, 75, 1e-4, 0.6995),
        (1000, 100, 75, 1e-4, 0.6730),
        (100_000, 1510, 1439, 1e-5, 2.6759),
    ],
)
def test_the_one_run_bound_is_the_published_one(canaries, guesses, right, delta, bound):
    assert one_run.lower_bound(canaries, guesses, right, delta, 0.05) == pytest.approx(
        bound, abs=1e-4
    )


def simulated(random, run, noise=1.0):
    included = random.integers(0, 2, CANARIES)
    spikes = included * random.binomial(run.steps, run.sampling_rate, CANARIES)
    return spikes + random.normal(
        0, noise * run.noise_multiplier * run.steps**0.5, CANARIES
    ), included


def test_the_levels_add_up_to_under_one_in_a_thousand():
    assert (
        false_alarm_rates.ATTACK_AUC
        + false_alarm_rates.ATTACK_EPSILON
        + false_alarm_rates.ONE_RUN_TEST
        + 20 * false_alarm_rates.EXACT_CHECK
        < 1e-3
    )


@pytest.mark.parametrize(
    ("rate", "noise", "steps"), [(0.04, 600, 500), (0.04, 4.21, 500), (1e-4, 0.3, 5)]
)
def test_a_correct_run_passes(rate, noise, steps):
    random = np.random.default_rng(0)
    run = dpops.DpSgd(sampling_rate=rate, noise_multiplier=noise, steps=steps)
    for _ in range(100):
        scores = simulated(random, run)
        assert one_run_test(*scores, price(run))[1].passed
        assert all(check.passed for check in score_checks(*scores, run))


def test_the_one_run_test_refutes_a_quarter_of_the_noise():
    run = dpops.DpSgd(sampling_rate=0.04, noise_multiplier=4.21, steps=500)
    test, check = one_run_test(*simulated(np.random.default_rng(0), run, 0.25), price(run))
    assert not check.passed
    assert test.epsilon_charged < test.epsilon_lower_bound < test.most_refutable
