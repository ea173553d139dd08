"""The integers that a site sends: their noise, their rounding and their price."""

import math

import numpy as np
import pytest
from scipy.special import ive, logsumexp
from scipy.stats import chisquare, poisson

from dpops.accounting.mechanisms import Gaussian
from dpops.accounting.mechanisms.sites import SCALE, DistributedSkellam
from dpops.accounting.rdp import price_at
from dpops.noise import skellam
from dpops.noise.generator import Generator


def sums(noise=1.0, **others):
    return DistributedSkellam(noise_multiplier=noise, **{"sites": 5, "honest_sites": 4} | others)


@pytest.mark.parametrize("mean", [10**8, 3 * 10**10 + 7])
def test_draws_follow_the_poisson_distribution(mean):
    drawn = mean + skellam.poisson_deviations(Generator(), mean, 400_000)
    edges = mean + np.round(np.linspace(-3.5, 3.5, 57) * math.sqrt(mean))
    expected = np.diff([0, *poisson.cdf(edges, mean), 1]) * len(drawn)
    assert chisquare(np.bincount(np.searchsorted(edges, drawn)), expected).pvalue > 1e-8


def test_the_low_bits_of_very_large_noise_are_random_too():
    drawn = skellam.poisson_deviations(Generator(), 2**76, 100_000)
    assert chisquare(np.bincount(drawn % 64)).pvalue > 1e-8
    assert drawn.std() == pytest.approx(2**38, rel=0.02)


@pytest.mark.parametrize("k", [1, 3])
def test_the_honest_sites_together_add_the_charged_noise_for_a_person_at_k_sites(k):
    mechanism = sums(2.5, sites_per_person=k)
    total = sum(skellam.contribution(np.zeros(50_000), mechanism) for _ in range(4))
    assert total.std() / (k * SCALE) == pytest.approx(2.5, rel=0.02)


@pytest.mark.parametrize("size", [1, 100, 1_000_000])
def test_a_person_moves_the_integers_by_at_most_the_scale_whatever_the_others_add_up_to(size):
    random = np.random.default_rng(size)
    for others in (random.normal(0, 1e3, size), np.full(size, 0.49 / SCALE), np.full(size, 1e30)):
        for person in (np.ones(size), random.normal(size=size)):
            after = skellam.to_integers(others + person / np.linalg.norm(person), SCALE)
            assert np.linalg.norm(after - skellam.to_integers(others, SCALE)) <= SCALE
            assert abs(after).max() <= skellam.LARGEST // 2


@pytest.mark.parametrize(("scale", "noise"), [(2, 1.0), (2, 4.0), (5, 0.8), (20, 2.0)])
@pytest.mark.parametrize("order", [2, 5, 16])
def test_the_price_is_above_the_exact_divergence(scale, noise, order):
    variance = (noise * scale) ** 2
    values = np.arange(-order * scale - 14 * noise * scale, 14 * noise * scale + 1).round()
    own, shifted = (np.log(ive(abs(values - shift), variance)) for shift in (0, scale))
    exact = logsumexp(order * own + (1 - order) * shifted) / (order - 1)
    assert 0.1 < exact / price_at(sums(noise, scale=scale), order) <= 1


def test_at_the_real_scale_it_costs_what_a_gaussian_does():
    gaussian = price_at(Gaussian(noise_multiplier=3, count=7), 20)
    assert gaussian < price_at(sums(3, count=7), 20) < gaussian * (1 + 1e-9)
