"""dp-accounting's events, under each release of it that an environment holds."""

import math

import dp_accounting as dp
import pytest

import dpops
from dpops.accounting.adapters import as_mechanism
from dpops.accounting.curve import ORDERS
from dpops.accounting.rdp import price

NOISE = dp.GaussianDpEvent(2.0)
STEP = dp.PoissonSampledDpEvent(0.01, NOISE)


@pytest.mark.parametrize(
    "event",
    [
        NOISE,
        dp.SelfComposedDpEvent(dp.SelfComposedDpEvent(NOISE, 3), 4),
        dp.SelfComposedDpEvent(dp.ComposedDpEvent([STEP, dp.NoOpDpEvent(), NOISE, STEP]), 7),
        dp.PoissonSampledDpEvent(0.1, dp.SelfComposedDpEvent(NOISE, 4)),
        dp.PoissonSampledDpEvent(0.1, dp.ComposedDpEvent([NOISE, dp.GaussianDpEvent(3.0)])),
    ],
)
def test_an_event_costs_what_its_own_accountant_says(event):
    theirs = dp.rdp.RdpAccountant(list(ORDERS)).compose(event).rdp
    assert price(as_mechanism(event)).costs == pytest.approx(list(theirs))


def test_laplace_noise_keeps_its_scale():
    event = dp.SelfComposedDpEvent(dp.LaplaceDpEvent(5.0), 3)
    assert as_mechanism(event) == dpops.Laplace(noise_multiplier=5, count=3)


def test_steps_composed_one_at_a_time_are_one_run():
    event = dp.NoOpDpEvent()
    for _ in range(5000):
        event = dp.ComposedDpEvent([event, STEP])
    assert as_mechanism(event) == dpops.DpSgd(sampling_rate=0.01, noise_multiplier=2, steps=5000)


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        (dp.NonPrivateDpEvent(), "not differentially private"),
        (dp.PoissonSampledDpEvent(0.1, dp.NonPrivateDpEvent()), "not differentially private"),
        (dp.UnsupportedDpEvent(), "no price"),
        (dp.dp_event.RepeatAndSelectDpEvent(NOISE, 10, 1), "no price"),
        (type("GaussianDpEvent", (dp.GaussianDpEvent,), {})(1.0), "no price"),
        (dp.SampledWithoutReplacementDpEvent(1000, 10, NOISE), "replacing"),
        (dp.SampledWithReplacementDpEvent(1000, 10, NOISE), "replacing"),
        (dp.SingleEpochTreeAggregationDpEvent(1.0, 10), "replacing"),
        (dp.PoissonSampledDpEvent(0.1, dp.LaplaceDpEvent(1.0)), "only under Gaussian"),
        (dp.PoissonSampledDpEvent(0.1, STEP), "only under Gaussian"),
        (dp.PoissonSampledDpEvent(math.nan, NOISE), "sampling_rate"),
        (dp.PoissonSampledDpEvent(0.1, dp.GaussianDpEvent(-1.0)), "noise_multiplier"),
        (dp.GaussianDpEvent(math.nan), "noise_multiplier"),
        (dp.GaussianDpEvent(0), "noise_multiplier"),
        (dp.SelfComposedDpEvent(dp.SelfComposedDpEvent(NOISE, -1), -1), "count"),
        (dp.SelfComposedDpEvent(NOISE, 0.5), "count"),
        (dp.ComposedDpEvent(NOISE), "must be a list"),
    ],
)
def test_an_event_with_no_price_is_refused_even_among_others(event, cause):
    for given in (event, dp.ComposedDpEvent([STEP, event])):
        with pytest.raises(dpops.InputError, match=cause):
            as_mechanism(given)


@pytest.mark.parametrize("event", [dp.NoOpDpEvent(), dp.SelfComposedDpEvent(STEP, 0)])
def test_an_empty_event_is_refused(event):
    with pytest.raises(dpops.InputError, match="nothing to charge"):
        as_mechanism(event)


@pytest.mark.parametrize("release", [None, 1.0, "gaussian", [NOISE], dpops.PureDp])
def test_anything_else_is_bad_input(release):
    with pytest.raises(dpops.InputError, match="A release is"):
        as_mechanism(release)
