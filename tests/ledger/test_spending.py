"""A charge gives one result, whichever way it is spent."""

import pytest

import dpops
from dpops.accounting.mechanisms import from_json
from dpops.ledger.ledger import database_of
from dpops.ledger.spending import claim_then_run, spend_once

NOISE = dpops.Gaussian(noise_multiplier=10)


@pytest.fixture
def paid(any_ledger):
    any_ledger.create_budget("people", epsilon=1, delta=1e-6)
    return database_of(any_ledger), any_ledger.charge("people", NOISE, purpose="Test").id


def fail(*_):
    raise ZeroDivisionError


@pytest.mark.parametrize("failing", ["compute", "store"])
def test_a_failure_in_memory_leaves_the_charge_for_a_retry(paid, failing):
    stored = []
    work = {"compute": lambda charge: charge.mechanisms, "store": lambda *a: stored.append(a[2])}
    with pytest.raises(ZeroDivisionError):
        spend_once(*paid, **work | {failing: fail})
    assert spend_once(*paid, **work)
    assert not spend_once(*paid, compute=fail, store=fail)
    assert stored == [{"gaussian": NOISE}]


def test_the_loser_of_a_race_stores_nothing(paid):
    def overtaken(charge):
        assert spend_once(*paid, compute=str, store=lambda *_: None)

    assert not spend_once(*paid, compute=overtaken, store=fail)


def test_work_that_others_can_see_uses_the_charge_even_if_it_fails(paid):
    with pytest.raises(ZeroDivisionError):
        claim_then_run(*paid, ancestors=(), compute=fail, store=fail)
    with pytest.raises(dpops.InputError, match="its one result"):
        claim_then_run(*paid, ancestors=(), compute=fail, store=fail)


def test_a_mechanism_of_a_newer_version_asks_for_an_upgrade():
    with pytest.raises(dpops.LedgerError, match="Upgrade dpops"):
        from_json({"kind": "sparse_vector"})
