"""Published and independently measured figures."""

import math

import pytest

import dpops
from dpops.accounting.curve import ORDERS, Curve
from dpops.accounting.filter import Filter, best_filter
from dpops.accounting.rdp import price


def run(rate, noise, steps):
    return dpops.DpSgd(sampling_rate=rate, noise_multiplier=noise, steps=steps)


@pytest.mark.parametrize(
    ("mechanism", "epsilon"),
    [
        pytest.param(run(0.01, 4, 10_000), 1.03549, id="Abadi et al."),
        pytest.param(run(256 / 60000, 1.3, 3516), 0.95456, id="TF Privacy tutorial, short"),
        pytest.param(run(256 / 60000, 1.1, 14_063), 2.59666, id="TF Privacy tutorial, long"),
        pytest.param(run(150 / 60000, 1.3, 6000), 0.7242234, id="TF Privacy tests"),
        pytest.param(run(0.01, 2, 1000), 0.68619, id="rate 0.01, noise 2"),
    ],
)
def test_the_ledger_shows_the_reference_epsilon(ledger, mechanism, epsilon):
    ledger.create_budget("people", epsilon=10, delta=1e-5, typical=mechanism)
    ledger.charge("people", mechanism, purpose="reference")
    # The references also try fractional orders, so whole orders may give a little more.
    assert epsilon - 1e-5 <= ledger.status("people").epsilon_spent <= epsilon + 5e-4


def test_the_2020_us_census(ledger):
    ledger.create_budget("residents", epsilon=20, delta=1e-10)
    rho = 2.56
    ledger.charge("residents", dpops.Gaussian(noise_multiplier=(2 * rho) ** -0.5), purpose="census")
    assert 17.158 <= ledger.status("residents").epsilon_spent <= 17.158 * 1.001


@pytest.mark.parametrize(
    ("mechanism", "by_filter", "order"),
    [
        (run(0.01, 2, 1000), 15, 7),
        (run(0.01, 4, 1000), 68, 8),
        (run(0.001, 0.7, 1000), 45, 6),
    ],
)
def test_runs_that_fit_under_one_limit(ledger, mechanism, by_filter, order):
    assert best_filter(3, 1e-5, price(mechanism)).order == order
    made = ledger.create_budget("people", epsilon=3, delta=1e-5, typical=mechanism)
    assert made.cycles_left == by_filter
    for _ in range(by_filter):
        ledger.charge("people", mechanism, purpose="retraining")
    with pytest.raises(dpops.BudgetExceeded):
        ledger.charge("people", mechanism, purpose="retraining")
    assert ledger.status("people").epsilon_spent <= 3


def test_room_and_cost_at_order_eight():
    limit = Filter(3, 1e-5, 8)
    assert limit.room == pytest.approx(1.785891, abs=1e-6)
    assert price(run(0.01, 2, 1000)).at(8) == pytest.approx(0.115756, abs=1e-6)
    assert not limit.admits(price(run(0.001, 0.7, 1000)))


def test_ten_shuffled_epochs_cost_a_gaussian_each_at_half_the_noise():
    epsilon = price(dpops.Gaussian(noise_multiplier=2 / 2, count=10)).epsilon(1e-5)
    # 17.86 is the exact figure, which no Rényi bound may go below. The best whole order is 3.
    assert 17.86 <= epsilon == pytest.approx(10 * 3 / 2 + math.log(2 / 3) - math.log(3e-5) / 2)


def test_gaussian_and_laplace_follow_mironovs_formulas():
    gaussian = price(dpops.Gaussian(noise_multiplier=3, count=4))
    laplace = price(dpops.Laplace(noise_multiplier=3, count=4))
    for a in ORDERS:
        assert gaussian.at(a) == pytest.approx(4 * a / (2 * 3**2))
        inside = (a * math.exp((a - 1) / 3) + (a - 1) * math.exp(-a / 3)) / (2 * a - 1)
        exact = math.log(inside) / (a - 1)
        assert laplace.at(a) == pytest.approx(4 * exact)


def test_nothing_spent_is_epsilon_zero():
    assert Curve().epsilon(1e-5) == 0


@pytest.mark.parametrize("noise", [0.5, 1, 7.3, 400])
def test_a_gaussian_costs_what_dp_accounting_says_and_never_less(noise):
    import dp_accounting

    theirs = dp_accounting.rdp.RdpAccountant(list(ORDERS))
    theirs.compose(dp_accounting.GaussianDpEvent(noise), 3)
    ours = price(dpops.Gaussian(noise_multiplier=noise, count=3)).costs
    assert ours == pytest.approx(theirs.rdp, rel=1e-6)
    assert all(own >= other for own, other in zip(ours, theirs.rdp, strict=True))
