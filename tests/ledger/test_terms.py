import math

import pytest

import dpops

SIGNED = {"name": "Data protection officer", "reason": "The assessment was renewed."}
HALF = dpops.Gaussian(noise_multiplier=2.2)


def test_a_raised_limit_keeps_the_spend_and_the_order(ledger):
    ledger.create_budget("people", epsilon=3, delta=1e-5)
    ledger.spend("people", dpops.Composed(parts=[HALF, HALF]), purpose="tables")
    with pytest.raises(dpops.BudgetExceeded):
        ledger.charge("people", HALF, purpose="tables")
    before, after = ledger.status("people"), ledger.amend("people", epsilon=4, **SIGNED)
    assert (after.epsilon_limit, after.epsilon_spent) == (4, before.epsilon_spent)
    # At the same order the room grows by just what ε does.
    assert 1 / after.used - 1 / before.used == pytest.approx(2.2**2 / 8)
    ledger.charge("people", HALF, purpose="tables")
    assert ledger.verify().ok


@pytest.mark.parametrize(
    "change",
    [
        *({"epsilon": e} for e in (2, 3, math.nan, math.inf)),
        {},
        {"epsilon": 4, "reason": " "},
        {"epsilon": 4, "name": ""},
        {"purposes": "one text"},
    ],
)
def test_only_a_signed_raise_is_taken(ledger, change):
    before = ledger.create_budget("people", epsilon=3, delta=1e-5)
    with pytest.raises(dpops.InputError):
        ledger.amend("people", **SIGNED | change)
    assert ledger.status("people") == before


def test_a_purpose_that_is_not_listed_is_refused_unless_it_has_happened(ledger):
    before = ledger.create_budget("people", epsilon=9, delta=1e-5, purposes=["Care planning"])
    with pytest.raises(dpops.Blocked, match="Care planning"):
        ledger.charge("people", HALF, purpose="Marketing")
    assert ledger.status("people") == before
    ledger.charge("people", HALF, purpose=" care  PLANNING")
    used = ledger.status("people").used
    assert ledger.spend("people", HALF, purpose="Marketing", happened=True)[0].used == 2 * used
    ledger.amend("people", purposes=["Research"], **SIGNED)
    ledger.charge("people", HALF, purpose="Research")
    with pytest.raises(dpops.Blocked):
        ledger.charge("people", HALF, purpose="Care planning")


def test_approximate_releases_take_from_the_delta_set_aside_alone(ledger):
    release = dpops.ApproxDp(epsilon=0.01, delta=1e-7)
    ledger.create_budget("none", epsilon=3, delta=1e-5)
    with pytest.raises(dpops.BudgetExceeded, match="aside"):
        ledger.spend("none", release, purpose="table")
    ledger.create_budget("some", epsilon=3, delta=1e-5, delta_aside=1e-6)
    for _ in range(10):
        ledger.spend("some", release, purpose="table")
    with pytest.raises(dpops.BudgetExceeded, match="aside"):
        ledger.spend("some", release, purpose="table")
    assert ledger.spend("some", release, purpose="table", happened=True)[0].overdrawn
    before = ledger.amend("some", epsilon=4, **SIGNED)
    after = ledger.amend("some", delta=1.1e-5, **SIGNED)
    assert (before.overdrawn, after.overdrawn) == (True, False)
    assert (after.delta_aside, after.used) == pytest.approx((2e-6, before.used), rel=1e-9, abs=0)


def test_the_delta_set_aside_is_gone_from_the_filter(ledger):
    for name, delta, aside in (("split", 1e-5, 9e-6), ("small", 1e-6, 0)):
        ledger.create_budget(name, epsilon=3, delta=delta, delta_aside=aside)
    split, small = ledger.spend(["split", "small"], HALF, purpose="table")
    assert split.used == pytest.approx(small.used)


def test_a_project_follows_an_amended_budget(clinic):
    purpose = "Flag generated patients"
    clinic.edit("cycles = 3", f'cycles = 3\npurposes = ["{purpose}"]').ready()
    assert clinic("amend", "--epsilon", "9", "--purpose", "Research", "--reason", "new").status == 0
    assert "dpops amend" in clinic("run").err
    clinic.edit("epsilon = 8.0", "epsilon = 9").edit(f'["{purpose}"]', '["Research"]')
    ran = clinic("run", "--json")
    assert (ran.status, clinic.used) == (3, 0)
    assert f'is not for "{purpose}"' in ran.json["reasons"][0]


def test_an_overdrawn_budget_ships_nothing_until_its_limit_is_raised(toy_clinic):
    ledger = dpops.Ledger.open(toy_clinic.ready(cycles=1).project.ledger_url)
    (status,) = ledger.spend("patients", dpops.Zcdp(rho=1.2), purpose="leak", happened=True)
    assert status.overdrawn
    for command in (["gate", toy_clinic.serving / "1"], ["deploy"], ["rollback", "1"]):
        ran = toy_clinic(*command)
        assert (ran.status, "overdrawn" in ran.text) == (3, True)
    ledger.amend("patients", epsilon=20, **SIGNED)
    assert (
        toy_clinic.edit("epsilon = 8.0", "epsilon = 20")("gate", toy_clinic.serving / "1").status
        == 0
    )
