"""Each price against the divergence of the distributions that the mechanism really draws from."""

import dataclasses
import itertools
import json
import math
import subprocess
import sys
from decimal import Decimal
from typing import get_args

import numpy as np
import pytest
from scipy.special import logsumexp

import dpops
from dpops.accounting.curve import ORDERS
from dpops.accounting.mechanisms import Mechanism, from_json, to_json
from dpops.accounting.mechanisms.searches import Selection, ThresholdedHistogram
from dpops.accounting.mechanisms.sites import DistributedSkellam
from dpops.accounting.rdp import price, price_at

PATE = dpops.Pate(
    queries=100, noise_sd=40, threshold_noise_sd=150, answers=60, partition_by_person=True
)
CLOSED_FORM = [
    dpops.PureDp(epsilon=0.5),
    dpops.ApproxDp(epsilon=0.5, delta=1e-8, count=3),
    dpops.Zcdp(rho=0.1, replace_one=True, roster=True),
    dpops.GaussianDp(mu=0.3),
    dpops.RandomizedResponse(noise_probability=0.5, choices=4, roster=True),
    dpops.Rappor(f=0.5, hashes=2, roster=True),
    dpops.ShuffledSgd(noise_multiplier=2, epochs=10),
    PATE,
    dpops.FederatedRounds(rounds=5, noise_multiplier=3, client="group"),
    Selection(noise_multiplier=30, count=4),
    ThresholdedHistogram(noise_multiplier=20, delta=1e-8, count=2),
]
SKELLAM = DistributedSkellam(noise_multiplier=3, count=2, sites=3, honest_sites=2)
EVERY = [
    *CLOSED_FORM,
    SKELLAM,
    dpops.Composed(parts=[*CLOSED_FORM, dpops.Laplace(noise_multiplier=2)]),
]
LINE = np.arange(-40, 40, 0.01)


def exact(first, second):
    """The curve of two lists of probabilities, in decimals that do not overflow."""
    pairs = [(Decimal(p), Decimal(q)) for p, q in zip(first, second, strict=True)]
    return [float(sum(p**a / q ** (a - 1) for p, q in pairs).ln() / (a - 1)) for a in ORDERS]


def normal(mean, sd):
    return -(((LINE * sd - mean) / sd) ** 2) / 2


def integrated(first, second, order=8):
    """The divergence of two log densities on a grid."""
    first, second = first - logsumexp(first), second - logsumexp(second)
    return logsumexp(order * first + (1 - order) * second) / (order - 1)


def shifted(by, sd):
    return integrated(normal(by, sd), normal(0, sd))


@pytest.mark.parametrize("epsilon", [1e-4, 0.1, 1, 20, 500])
def test_pure_dp_costs_as_much_as_its_worst_case(epsilon):
    lie = 1 / (1 + Decimal(epsilon).exp())
    worst = exact([1 - lie, lie], [lie, 1 - lie])
    assert price(dpops.PureDp(epsilon=epsilon)).costs == pytest.approx(worst, rel=1e-9, abs=2e-14)


@pytest.mark.parametrize("noise", [1e-3, 0.5, 2, 1e4, 1e9])
def test_laplace_noise_costs_the_same_under_every_dp_accounting(noise):
    def published(a):
        moment = a * ((a - 1) / Decimal(noise)).exp() + (a - 1) * (-a / Decimal(noise)).exp()
        return float((moment / (2 * a - 1)).ln() / (a - 1))

    costs = price(dpops.Laplace(noise_multiplier=noise)).costs
    assert costs == pytest.approx([published(a) for a in ORDERS], rel=1e-9, abs=2e-14)


def test_pure_dp_covers_laplace_noise():
    pure, laplace = price(dpops.PureDp(epsilon=0.5)), price(dpops.Laplace(noise_multiplier=2))
    assert all(low < high < 0.5 for low, high in zip(laplace.costs, pure.costs, strict=True))


def test_approximate_dp_adds_its_deltas_to_the_pure_curve():
    curve = price(dpops.ApproxDp(epsilon=0.5, delta=1e-8, count=3))
    assert curve.costs == pytest.approx([3 * c for c in price(dpops.PureDp(epsilon=0.5)).costs])
    assert curve.delta == pytest.approx(3e-8, rel=1e-12, abs=0)
    assert curve.epsilon(2e-8) == math.inf


def test_the_2020_us_census_as_zcdp():
    assert 17.158 <= price(dpops.Zcdp(rho=2.56)).epsilon(1e-10) <= 17.158 * 1.001


def test_gaussian_dp_is_two_normals_mu_apart():
    assert price(dpops.GaussianDp(mu=0.7, count=3)).at(8) == pytest.approx(3 * shifted(0.7, 1))


@pytest.mark.parametrize(("noise", "choices"), [(0.5, 2), (0.01, 3), (0.9, 50), (1, 2)])
def test_randomised_response_by_enumeration(noise, choices):
    def answers(true):
        return [noise / choices + (1 - noise) * (said == true) for said in range(choices)]

    mechanism = dpops.RandomizedResponse(noise_probability=noise, choices=choices, roster=True)
    assert price(mechanism).costs == pytest.approx(exact(answers(0), answers(1)))


def test_rappor_by_enumeration_and_as_published():
    def reports(bloom):
        return [
            math.prod(0.75 if bit == true else 0.25 for bit, true in zip(bits, bloom, strict=True))
            for bits in itertools.product([0, 1], repeat=5)
        ]

    once = exact(reports([1, 1, 0, 0, 0]), reports([0, 0, 1, 1, 0]))
    curve = price(dpops.Rappor(f=0.5, hashes=2, count=3, roster=True))
    assert curve.costs == pytest.approx([3 * cost for cost in once])
    # The paper's ε∞ for these settings is 4 ln 3.
    assert curve.at(1024) == pytest.approx(3 * 4 * math.log(3), rel=1e-3)


def test_a_pate_vote_moves_two_counts_and_every_query_pays_for_its_check():
    answer = shifted(1, 40) + shifted(-1, 40)
    assert price(PATE).at(8) == pytest.approx(60 * answer + 100 * shifted(1, 150))
    plain = dpops.Pate(queries=100, noise_sd=40, partition_by_person=True)
    assert price(plain).at(8) == pytest.approx(100 * answer)


def test_federated_rounds_gain_from_sampling_only_if_a_client_is_a_person():
    def cost(**settings):
        return price(dpops.FederatedRounds(rounds=10, noise_multiplier=2, **settings)).at(8) / 10

    sampled = np.logaddexp(normal(0, 2) + math.log(0.9), normal(1, 2) + math.log(0.1))
    assert cost(client="person", sampling_rate=0.1) == pytest.approx(
        integrated(sampled, normal(0, 2))
    )
    assert cost(client="person") == pytest.approx(shifted(1, 2))
    turned = integrated(normal(1, 2), normal(-1, 2))
    assert cost(client="group") == cost(client="group", sampling_rate=0.1) == pytest.approx(turned)


def test_a_shuffled_epoch_is_one_gaussian_at_half_the_noise():
    curve = price(dpops.ShuffledSgd(noise_multiplier=2, epochs=10))
    assert curve.at(8) == pytest.approx(10 * shifted(1, 1))


def test_a_composition_is_flat_and_costs_the_sum_of_its_parts():
    nested = dpops.Composed(parts=[dpops.Composed(parts=CLOSED_FORM[:4]), *CLOSED_FORM[4:]])
    assert nested.parts == tuple(CLOSED_FORM)
    assert price_at(nested, 8) == pytest.approx(sum(price(part).at(8) for part in CLOSED_FORM))
    assert price(nested).at(8) == pytest.approx(price_at(nested, 8))
    assert price(nested).delta == pytest.approx(4e-8, rel=1e-12, abs=0)
    assert str(nested).endswith("; and 8 more")


def test_every_kind_is_stored_and_read_back():
    older = {dpops.DpSgd, dpops.Gaussian, dpops.Laplace}
    assert {type(one) for one in EVERY} | older == set(get_args(Mechanism))
    assert [from_json(json.loads(json.dumps(to_json(one)))) for one in EVERY] == EVERY


@pytest.mark.parametrize("mechanism", EVERY, ids=lambda one: one.kind)
def test_every_field_refuses_and_names_a_bad_value(mechanism):
    for field in dataclasses.fields(mechanism):
        for value in (math.nan, math.inf, -1, 0, "1", [], [1]):
            with pytest.raises(dpops.InputError, match=field.name):
                dataclasses.replace(mechanism, **{field.name: value})


@pytest.mark.parametrize("mechanism", [m for m in EVERY if hasattr(m, "roster")], ids=str)
def test_replace_one_is_refused_without_a_roster(mechanism):
    changes = {"replace_one": True} if hasattr(mechanism, "replace_one") else {}
    with pytest.raises(dpops.InputError, match=r"default report.*roster=True"):
        dataclasses.replace(mechanism, **changes, roster=False)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"partition_by_person": False}, "one teacher alone"),
        ({"threshold_noise_sd": None}, "every query costs"),
        ({"answers": 101}, "answers"),
    ],
)
def test_pate_is_refused_where_its_price_would_not_hold(changes, cause):
    with pytest.raises(dpops.InputError, match=cause):
        dataclasses.replace(PATE, **changes)


def test_closed_forms_load_no_other_library():
    code = """
import json, sys
from dpops.accounting import adapters, mechanisms, rdp
for stored in json.loads(sys.argv[1]):
    rdp.price(adapters.as_mechanism(mechanisms.from_json(stored)))
print(*sys.modules)
"""
    stored = json.dumps([to_json(one) for one in CLOSED_FORM])
    loaded = subprocess.check_output([sys.executable, "-c", code, stored], text=True).split()
    assert not {"dp_accounting", "numpy", "opendp", "opacus", "torch"} & set(loaded)
