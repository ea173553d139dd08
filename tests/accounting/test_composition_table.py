"""The report's four compositions, over releases by other tools."""

import math

import pytest

import dpops
from dpops.accounting import pld
from dpops.accounting.rdp import price
from dpops.monitoring.report.composition import PaidMechanisms, compositions


def table(delta, *mechanisms):
    history = [PaidMechanisms("all", one, price(one)) for one in mechanisms]
    return {found.method: found for found in compositions(history, delta)}


def test_privacy_loss_distributions_give_the_known_figures(monkeypatch):
    monkeypatch.setattr(pld, "MAX_SECONDS", 300)
    blocks = {
        "shuffled": [dpops.ShuffledSgd(noise_multiplier=2, epochs=10)],
        "poisson": [
            dpops.FederatedRounds(
                rounds=1000, noise_multiplier=2, sampling_rate=0.01, client="person"
            )
        ],
        "pure": [dpops.Composed(parts=[dpops.PureDp(epsilon=0.5, count=2)] * 2)],
        "approximate": [dpops.ApproxDp(epsilon=1, delta=4e-6)],
        "past delta": [dpops.ApproxDp(epsilon=1, delta=4e-6, count=3)],
        "rappor": [dpops.Rappor(f=0.5, hashes=2, roster=True)],
    }
    expected = [17.86, 0.62205, 2, 1, math.inf, 4 * math.log(3)]
    assert list(pld.epsilons(blocks, 1e-5, 20).values()) == pytest.approx(expected, rel=1e-3)


def test_an_approximate_release_keeps_its_delta_and_the_rest_is_shared():
    zcdp, pure = dpops.Zcdp(rho=0.01), dpops.PureDp(epsilon=0.5)
    found = table(1e-6, zcdp, dpops.ApproxDp(epsilon=0.5, delta=8e-7))
    assert found["basic"].epsilon == pytest.approx(
        sum(price(m).epsilon(1e-7) for m in (zcdp, pure))
    )
    each = [price(m).epsilon(5e-8) for m in (zcdp, pure)]
    spread = math.hypot(*each) * math.sqrt(2 * math.log(1e7))
    assert found["advanced"].epsilon == pytest.approx(spread + sum(e * math.expm1(e) for e in each))
    assert found["renyi"].epsilon == pytest.approx((price(zcdp) + price(pure)).epsilon(2e-7))
    assert (found["pld"].epsilon, "zCDP" in found["pld"].left_out) == (None, True)


@pytest.mark.parametrize("delta", [1e-6, 2e-6])
def test_no_epsilon_is_shown_once_delta_is_gone(delta):
    found = table(1e-6, dpops.ApproxDp(epsilon=0.5, delta=delta))
    assert [one.epsilon for one in found.values()] == [None] * 4
    assert all(one.left_out for one in found.values())
