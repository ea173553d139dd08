import os

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import norm

import dpops
from dpops.audit.membership import attack_auc
from dpops.measure.predictions import Predictions
from dpops.noise.histogram import Allowance
from dpops.release.findings import WIDEST_INTERVAL


@pytest.fixture
def random(monkeypatch):
    monkeypatch.setattr(os, "urandom", np.random.default_rng(1).bytes)
    return np.random.default_rng(0)


def attack(members, held_out, noise=15):
    """From the log-odds that a model gives each person's true label."""
    predictions = [
        Predictions.of("binary", expit(fit)[:, None], np.ones(len(fit)))
        for fit in (members, held_out)
    ]
    allowances = {
        name: Allowance(dpops.Gaussian(noise_multiplier=noise))
        for name in ("locating", "of_members", "of_held_out")
    }
    return attack_auc(*predictions, **allowances)


@pytest.mark.parametrize("truth", [0.5, 0.62])
def test_the_interval_covers_the_attacks_true_auc(random, truth):
    shift = 2**0.5 * norm.ppf(truth)
    found = [attack(random.normal(shift, 1, 16_000), random.normal(0, 1, 4000)) for _ in range(400)]
    assert np.mean([estimate.low > truth for estimate in found]) <= 0.05
    assert np.mean([estimate.low <= truth <= estimate.high for estimate in found]) >= 0.92
    assert all(estimate.high - estimate.low < WIDEST_INTERVAL for estimate in found)


@pytest.mark.parametrize(("people", "noise"), [(4000, 15), (4000, 1)])
def test_memorised_labels_show(random, people, noise):
    members, held_out = random.normal(14, 1, 4 * people), random.normal(0, 4, people)
    assert np.median([attack(members, held_out, noise).value for _ in range(21)]) > 0.9


def test_an_interval_from_few_cells_still_reaches_a_perfect_attack(random):
    found = [attack(random.normal(14, 1, 6000), random.normal(0, 2, 1500)) for _ in range(200)]
    assert min(estimate.low for estimate in found) > 0.7
    assert np.mean([estimate.high > 0.99 for estimate in found]) >= 0.92


def test_tied_losses_give_one_half(random):
    assert attack(np.ones(4000), np.ones(1000), 0.001).value == pytest.approx(0.5, abs=1e-3)


@pytest.mark.parametrize("people", [0, 5, 100])
def test_too_few_people_are_inconclusive(random, people):
    for _ in range(200):
        estimate = attack(random.normal(size=4 * people), random.normal(size=people))
        assert estimate.high - estimate.low > WIDEST_INTERVAL
