import math

import numpy as np
import pytest

import dpops

BAD = [math.nan, math.inf, -math.inf, -1, 0, None, "1", True]
GOOD = {"sampling_rate": 0.01, "noise_multiplier": 2, "steps": 10}


@pytest.mark.parametrize("value", BAD)
def test_a_mechanism_refuses_and_names_a_bad_number(value):
    for name in GOOD:
        with pytest.raises(dpops.InputError, match=name):
            dpops.DpSgd(**GOOD | {name: value})
    for kind in (dpops.Gaussian, dpops.Laplace):
        for name in ("noise_multiplier", "count"):
            with pytest.raises(dpops.InputError, match=name):
                kind(**{"noise_multiplier": 1, name: value})


@pytest.mark.parametrize("bad", [{"sampling_rate": 1.01}, {"steps": 2.5}, {"steps": 10**400}])
def test_a_run_refuses_numbers_out_of_range(bad):
    with pytest.raises(dpops.InputError):
        dpops.DpSgd(**GOOD | bad)


def test_a_budget_refuses_and_names_a_bad_limit(ledger):
    limits = [(name, value) for name in ("epsilon", "delta") for value in BAD]
    for name, value in [*limits, ("delta", 1), ("delta", 2)]:
        with pytest.raises(dpops.InputError, match=name):
            ledger.create_budget("people", **{"epsilon": 1, "delta": 1e-6, name: value})
    with pytest.raises(dpops.InputError, match="no room"):
        ledger.create_budget("people", epsilon=0.001, delta=1e-12)
    with pytest.raises(dpops.InputError, match="no budget"):
        ledger.status("people")


def test_numpy_numbers_can_be_charged(ledger):
    ledger.create_budget("people", epsilon=np.float32(3), delta=1e-5)
    run = dpops.DpSgd(sampling_rate=np.float32(0.5), noise_multiplier=9, steps=np.int64(2))
    assert ledger.charge("people", run, purpose="trial").mechanism == run
