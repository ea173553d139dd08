"""Events that dp-accounting 0.4 lacks."""

import pytest
from dp_accounting import dp_event

import dpops
from dpops.accounting.adapters import as_mechanism


def test_zcdp_and_discrete_laplace_keep_their_guarantees(ledger):
    ledger.create_budget("people", epsilon=10, delta=1e-6)
    parts = [dp_event.ZCDpEvent(0.1), dp_event.DiscreteLaplaceDpEvent(0.25, 3)]
    event = dp_event.SelfComposedDpEvent(dp_event.ComposedDpEvent(parts), 2)
    paid = ledger.charge("people", event, purpose="tables").mechanism
    assert paid.parts == (dpops.Zcdp(rho=0.1, count=2), dpops.PureDp(epsilon=0.75, count=2))


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        (dp_event.ZCDpEvent(0.1, xi=0.5), "no price"),
        (dp_event.RandomizedResponseDpEvent(0.5, 2), "public roster"),
        (dp_event.DiscreteLaplaceDpEvent(-0.25, -3), "noise_parameter"),
        (dp_event.TruncatedSubsampledGaussianDpEvent(1000, 0.01, 12, 1.0), "no price"),
    ],
)
def test_the_others_are_refused(event, cause):
    with pytest.raises(dpops.InputError, match=cause):
        as_mechanism(event)
