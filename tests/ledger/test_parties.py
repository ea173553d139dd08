"""Sources, recipients and joint charges, against books that the tests keep themselves."""

import math
import random
from itertools import combinations

import pytest

import dpops
from dpops.accounting.curve import ORDERS
from dpops.ledger import budgets, charges, models
from dpops.ledger.ledger import database_of
from dpops.ledger.tables import ChargeRow
from dpops.monitoring import parties

DELTA = 1e-6
BOTH = ["patient", "household"]
SIGNED = {"name": "Ada", "reason": "Contract"}


def conversion(order):
    return math.log(1 - 1 / order) - math.log(DELTA * order) / (order - 1)


def booked(noises):
    """The ε of Gaussians, each of which costs α/2σ² at order α."""
    rho = sum(0.5 / noise**2 for noise in noises)
    return pytest.approx(min(a * rho + conversion(a) for a in ORDERS) if rho else 0)


def gaussian(noise):
    return dpops.Gaussian(noise_multiplier=noise)


def table(ledger, budget="a", *asked):
    with database_of(ledger).read() as session:
        return parties.table(session, budgets.get(session, budget), asked)


def totals(ledger, budget="a"):
    return {party.name: party.epsilon for party in table(ledger, budget).parties}


def stored(ledger, charge, digest, ancestors=()):
    with database_of(ledger).write() as session:
        row = session.get_one(ChargeRow, charge.id)
        models.store(session, row, digest=digest, archive=b"", card={}, ancestors=ancestors)


@pytest.fixture
def ledger(ledger):
    ledger.create_budget("a", epsilon=8, delta=DELTA, unit="patient")
    ledger.create_budget("b", epsilon=1, delta=DELTA, unit="household")
    yield ledger
    assert ledger.verify().problems == ()


@pytest.mark.parametrize(("number", "sets"), [(3, 4), (4, 11), (6, 16)])
def test_every_cell_total_and_set_agrees_with_the_books(ledger, number, sets):
    chance, names, books = random.Random(number), list("uvwxyz"[:number]), []
    for name in names:
        ledger.allow("a", name, epsilon=6, **SIGNED)
    for key in map(str, range(15)):
        noise, source = chance.uniform(8, 30), chance.choice(["wards", "claims", None])
        given = chance.sample(names, chance.randint(0, 3))
        for party in [None, *given, *map(str.upper, given)]:
            ledger.spend("a", gaussian(noise), purpose="P", key=key, source=source, recipient=party)
        books.append((noise, source, set(given)))

    def known_to(*some, sources=("wards", "claims", None)):
        return booked(n for n, source, given in books if given & set(some) and source in sources)

    found = table(ledger)
    assert [party.name for party in found.parties] == names
    for party in found.parties:
        assert party.epsilon == known_to(party.name)
        cells = {cell.source: cell.epsilon for cell in party.by_source}
        assert cells == {s: known_to(party.name, sources=[s]) for s in ("claims", "wards", None)}
    listed = {one.parties: one.epsilon for one in found.together}
    assert listed == {each: known_to(*each) for each in listed}
    assert len(listed) == sets
    assert {tuple(names), *combinations(names, 2)} <= listed.keys()
    asked = table(ledger, "a", "W", "u", "v", "u").together[0]
    assert (asked.parties, asked.epsilon) == (("u", "v", "w"), known_to(*"uvw"))
    assert ledger.status("a").epsilon_spent == booked(noise for noise, _, _ in books)


def test_an_allowance_admits_what_fits_and_a_refusal_costs_the_budget_nothing(ledger):
    ledger.allow("a", "lab", epsilon=1, **SIGNED)
    fit = math.floor(max((1 - conversion(a)) / (a * 0.5 / 12**2) for a in ORDERS))
    for _ in range(fit):
        ledger.charge("a", gaussian(12), purpose="P", recipient="lab")
    with pytest.raises(dpops.BudgetExceeded, match='allowance of "lab"'):
        ledger.charge("a", gaussian(12), purpose="P", recipient=" Lab ")
    with pytest.raises(dpops.InputError, match="no allowance"):
        ledger.charge("a", gaussian(12), purpose="P", recipient="stranger")
    assert ledger.status("a").epsilon_spent == booked([12] * fit)
    with pytest.raises(dpops.InputError, match="received more"):
        ledger.allow("a", "lab", epsilon=0.8, **SIGNED)
    with pytest.raises(dpops.InputError, match="no room"):
        ledger.allow("a", "lab", epsilon=0.1, **SIGNED)
    ledger.allow("a", "LAB", epsilon=2, **SIGNED)
    ledger.charge("a", gaussian(12), purpose="P", recipient="lab")
    assert totals(ledger) == {"lab": booked([12] * (fit + 1))}
    assert [one.epsilon for one in table(ledger).parties[0].decisions] == [1, 2]


@pytest.mark.parametrize("epsilon", [8.1, 0, -1, math.nan, math.inf])
def test_an_allowance_lies_under_the_limit(ledger, epsilon):
    with pytest.raises(dpops.InputError):
        ledger.allow("a", "lab", epsilon=epsilon, **SIGNED)
    assert totals(ledger) == {}


def test_what_has_happened_is_recorded_past_an_allowance_or_without_one(ledger):
    ledger.allow("a", "lab", epsilon=1, **SIGNED)
    for party in ("lab", "press"):
        ledger.spend("a", gaussian(3), purpose="P", recipient=party, happened=True)
    found = [(p.name, p.allowance, p.past_allowance, p.epsilon) for p in table(ledger).parties]
    assert found == [("lab", 1, True, booked([3])), ("press", None, True, booked([3]))]


def test_a_joint_charge_is_paid_by_all_or_by_none(ledger):
    paid = ledger.charge_jointly(["a", "b", "a"], gaussian(10), purpose="P", key="k", unit=BOTH)
    assert [charge.budget for charge in paid] == ["a", "b"]
    assert (
        ledger.charge_jointly(["b", "a"], gaussian(10), purpose="P", key="k", unit=BOTH)
        == paid[::-1]
    )
    ledger.allow("a", "lab", epsilon=2, **SIGNED)
    for names, noise, more, refusal in (
        (["a", "b"], 2, {}, 'budget "b" cannot pay'),
        (["a", "c"], 50, {}, 'no budget "c"'),
        (["a", "b"], 50, {"recipient": "lab"}, 'no allowance in the budget "b"'),
        (["a", "b"], 50, {"unit": "patient"}, "Different units"),
        (["a", "b"], 50, {"unit": None}, "Different units"),
        (["a", "b"], 10, {"key": "k", "source": "other"}, "another purpose or source"),
        (["a"], 10, {"key": "k"}, "another set of budgets"),
    ):
        with pytest.raises(dpops.DpopsError, match=refusal):
            ledger.charge_jointly(names, gaussian(noise), purpose="P", **{"unit": BOTH, **more})
    assert [ledger.status(name).epsilon_spent for name in "ab"] == [booked([10])] * 2
    assert totals(ledger) == {"lab": 0}
    ledger.charge("a", gaussian(10), purpose="P", unit=" Patient")
    assert ledger.status("a").epsilon_spent == booked([10, 10])


def test_a_model_costs_each_charge_that_it_descends_from_once(ledger):
    first, second, _unrelated = (ledger.charge("a", gaussian(n), purpose="P") for n in (9, 7, 5))
    stored(ledger, first, "cold")
    stored(ledger, second, "warm", [first.id])
    for party, epsilon in (("both", 2), ("warm only", 2), ("poor", 0.7)):
        ledger.allow("a", party, epsilon=epsilon, **SIGNED)
    for digest in ("cold", "warm", "warm", "cold"):
        ledger.share(digest, "both")
    ledger.share("warm", "warm only")
    with pytest.raises(dpops.BudgetExceeded):
        ledger.share("warm", "poor")
    assert totals(ledger) == {"both": booked([9, 7]), "warm only": booked([9, 7]), "poor": 0}
    assert table(ledger).together[0].epsilon == booked([9, 7])
    assert ledger.status("a").epsilon_spent == booked([9, 7, 5])


def test_a_joint_model_needs_an_allowance_in_each_budget_and_none_overdrawn(ledger):
    stored(
        ledger, ledger.charge_jointly(["a", "b"], gaussian(10), purpose="P", unit=BOTH)[0], "joint"
    )
    ledger.allow("a", "lab", epsilon=1, **SIGNED)
    with pytest.raises(dpops.InputError, match='budget "b"'):
        ledger.share("joint", "lab")
    assert totals(ledger) == {"lab": 0}
    ledger.allow("b", "lab", epsilon=1, **SIGNED)
    ledger.share("joint", "lab")
    assert totals(ledger, "a") == totals(ledger, "b") == {"lab": booked([10])}
    ledger.spend("b", gaussian(1), purpose="P", happened=True)
    with pytest.raises(dpops.Blocked, match="overdrawn"):
        ledger.share("joint", "lab")


def test_results_about_different_people_are_not_added(ledger):
    for party, noise, block in (("u", 5, "train"), ("v", 8, "holdout"), ("w", 6, "all")):
        ledger.allow("a", party, epsilon=4, **SIGNED)
        with database_of(ledger).write() as session:
            entries = [charges.Entry("noise", gaussian(noise), block)]
            charge = charges.record(session, budgets.get(session, "a"), entries, purpose="P")
        stored(ledger, charge, party)
        ledger.share(party, party)
    found = {"".join(one.parties): one.epsilon for one in table(ledger).together}
    assert found == {
        "uv": booked([5]),
        "uw": booked([5, 6]),
        "vw": booked([8, 6]),
        "uvw": booked([5, 6]),
    }


def test_pure_releases_use_an_allowance_by_the_sum_of_their_epsilons(ledger):
    ledger.allow("a", "uni", epsilon=0.2, **SIGNED)
    release = {"mechanism": dpops.Laplace(noise_multiplier=10), "purpose": "P", "recipient": "uni"}
    for used in (0.5, 1):
        ledger.spend("a", **release)
        (party,) = table(ledger).parties
        assert (party.used, party.epsilon) == pytest.approx((used, used * 0.2), rel=0.01)
        assert not party.past_allowance
    with pytest.raises(dpops.BudgetExceeded, match='allowance of "uni"'):
        ledger.spend("a", **release)
    # One release that is not pure leaves only the Rényi filter, which has no room by now.
    with pytest.raises(dpops.BudgetExceeded, match='allowance of "uni"'):
        ledger.spend("a", gaussian(1e4), purpose="P", recipient="uni")


def test_a_repeated_key_says_that_it_did_not_pay(ledger):
    for pay, key in ((ledger.spend, "spent"), (ledger.charge, "charged")):
        results = [pay("a", gaussian(30), purpose="P", key=key) for _ in range(2)]
        assert [result.paid for result in results] == [True, False]
