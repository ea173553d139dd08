"""The prices of a selection and a thresholded histogram, against their real distributions."""

import itertools

import numpy as np
import pytest
from scipy.special import log_softmax, logsumexp

import dpops
from dpops.accounting.curve import ORDERS
from dpops.accounting.mechanisms import from_json, to_json
from dpops.accounting.mechanisms.searches import Selection, ThresholdedHistogram
from dpops.accounting.rdp import price

VALUES = ThresholdedHistogram(noise_multiplier=30, delta=4e-8, count=2)


@pytest.mark.parametrize("noise", [0.7, 5, 200])
def test_a_selection_costs_its_worst_divergence_and_little_more(noise):
    orders, worst = np.array(ORDERS, float)[:, None], 0
    for gaps in itertools.product(np.linspace(-4, 4, 9) * noise, repeat=2):
        for moves in itertools.product((-1, 0, 1), repeat=3):
            first, second = (log_softmax(np.add([0, *gaps], of) / noise) for of in (0, moves))
            each = logsumexp(orders * first + (1 - orders) * second, axis=1) / (orders[:, 0] - 1)
            worst = np.maximum(worst, each)
    charged = np.array(price(Selection(noise_multiplier=noise, count=3)).costs) / 3
    assert all(worst <= charged * (1 + 1e-9))
    assert noise < 5 or worst[0] > 0.9 * charged[0]


def test_a_thresholded_histogram_costs_a_gaussian_and_its_delta(ledger):
    gaussian = dpops.Gaussian(noise_multiplier=30, count=2)
    assert price(VALUES).costs == pytest.approx(price(gaussian).costs)
    ledger.create_budget("people", epsilon=1, delta=1e-6, delta_aside=1e-7)
    for _ in range(2):
        ledger.charge("people", VALUES, purpose="Test")
    with pytest.raises(dpops.BudgetExceeded, match="δ"):
        ledger.charge("people", VALUES, purpose="Test")


@pytest.mark.parametrize("mechanism", [VALUES, Selection(noise_multiplier=2.5, count=7)])
def test_they_are_stored_whole(mechanism):
    assert from_json(to_json(mechanism)) == mechanism
