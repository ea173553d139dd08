from dataclasses import replace

import pytest

import dpops
from dpops.accounting.calibration import calibrate, filter_for
from dpops.accounting.curve import ORDERS, Curve
from dpops.accounting.filter import Filter, best_filter
from dpops.accounting.rdp import price, price_at

RUN = dpops.DpSgd(sampling_rate=0.04, noise_multiplier=1, steps=500)


@pytest.mark.parametrize("epsilon", [0.01, 1, 50, 1000])
@pytest.mark.parametrize("steps", [1, 10**6])
def test_calibration_lands_just_under_the_target(epsilon, steps):
    limit = best_filter(epsilon, 1e-5)
    found = calibrate(replace(RUN, steps=steps), limit, 1)
    assert 0.999 * limit.room < price_at(found, limit.order) <= limit.room


@pytest.mark.parametrize("noise", [0.05, 100])
def test_extreme_noise_has_a_price(noise):
    assert 0 < price(replace(RUN, noise_multiplier=noise, steps=10**6)).epsilon(1e-5) < 1e12


def test_a_share_that_no_noise_fits_is_refused():
    with pytest.raises(dpops.InputError, match="No amount of noise"):
        calibrate(replace(RUN, steps=10**6), best_filter(1, 1e-6), 1e-9)


@pytest.mark.parametrize("shape", [RUN, dpops.Gaussian(noise_multiplier=1)], ids=str)
@pytest.mark.parametrize("cycles", [1, 2, 3, 7, 10, 49, 365, 1000])
def test_exactly_n_shares_of_one_nth_fit(shape, cycles):
    limit = best_filter(1, 1e-6)
    cost = price_at(calibrate(shape, limit, 1 / cycles), limit.order)
    each = Curve((cost,) * len(ORDERS))
    total = sum([each] * cycles, Curve())
    assert limit.admits(total)
    assert not limit.admits(total + each)


def test_the_chosen_order_needs_less_noise_than_its_neighbours():
    best = filter_for(1, 1e-6, RUN, 0.25)
    noise = {
        shift: calibrate(RUN, Filter(1, 1e-6, best.order + shift), 0.25).noise_multiplier
        for shift in (-1, 0, 1)
    }
    assert min(noise, key=noise.get) == 0
