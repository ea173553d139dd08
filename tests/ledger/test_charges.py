import math
import re
import subprocess
import sys
import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dpops
from dpops.ledger import budgets, charges
from dpops.ledger.ledger import database_of

RUN = dpops.DpSgd(sampling_rate=0.01, noise_multiplier=2, steps=1000)
# At ε = 3 and δ = 1e-5, three of these fit and four do not.
THIRD = dpops.Gaussian(noise_multiplier=2.8)


@pytest.fixture
def funded(any_ledger):
    any_ledger.create_budget("people", epsilon=3, delta=1e-5, typical=THIRD)
    return any_ledger


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """One ledger for all the examples of a property, each with a budget of its own."""
    return dpops.Ledger.create(f"sqlite:///{tmp_path_factory.mktemp('books')}/ledger.db")


def record(ledger, name, entries):
    with database_of(ledger).write() as session:
        charges.record(session, budgets.get(session, name), entries, purpose="test")


def test_every_trial_is_charged(any_ledger):
    any_ledger.create_budget("people", epsilon=3, delta=1e-5, typical=RUN)
    assert len({any_ledger.charge("people", RUN, purpose="trial").id for _ in range(5)}) == 5
    assert any_ledger.status("people").cycles_left == 15 - 5


def test_a_key_pays_once_even_when_the_budget_is_exhausted(funded):
    first = funded.charge("people", THIRD, purpose="report", key="May")
    for key in ("June", "July"):
        funded.charge("people", THIRD, purpose="report", key=key)
    before = funded.status("people")
    assert funded.charge("people", THIRD, purpose="report", key="May") == first
    with pytest.raises(dpops.InputError, match="another mechanism"):
        funded.charge("people", RUN, purpose="report", key="May")
    assert funded.status("people") == before


def test_a_refusal_costs_nothing_and_names_a_noise_that_fits(funded):
    funded.charge("people", THIRD, purpose="report")
    before = funded.status("people")
    with pytest.raises(dpops.BudgetExceeded, match="δ = 1e-05") as refusal:
        funded.charge("people", dpops.Gaussian(noise_multiplier=1), purpose="report")
    assert funded.status("people") == before
    noise = float(re.search(r"multiplier of (\S+) or more", str(refusal.value))[1])
    funded.charge("people", dpops.Gaussian(noise_multiplier=noise), purpose="report")
    assert 0.98 < funded.status("people").used <= 1


def test_a_limit_cannot_be_replaced(funded):
    with pytest.raises(dpops.InputError, match="cannot be changed"):
        funded.create_budget("people", epsilon=30, delta=1e-5)
    assert funded.status("people").epsilon_limit == 3


def test_a_charge_to_all_blocks_counts_in_a_block_first_seen_later(funded):
    for _ in range(3):
        funded.charge("people", THIRD, purpose="report")
    with pytest.raises(dpops.BudgetExceeded):
        record(funded, "people", [charges.Entry("new", THIRD, "later")])


ENTRY = st.tuples(st.sampled_from(["train", "holdout", "all"]), st.floats(0.01, 0.7))


@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(
    epsilon=st.floats(0.1, 20),
    delta=st.sampled_from([1e-3, 1e-6, 1e-9]),
    asked=st.lists(st.lists(ENTRY, min_size=1, max_size=3), min_size=4, max_size=10),
)
def test_no_sequence_of_charges_passes_a_limit(shared, epsilon, delta, asked):
    """Against separate books, kept from the Gaussian's cost of order / 2σ²."""
    ledger, name = shared, uuid.uuid4().hex
    ledger.create_budget(name, epsilon=epsilon, delta=delta)
    with database_of(ledger).read() as session:
        order = budgets.get(session, name).renyi_order
    room = epsilon - math.log(1 - 1 / order) + math.log(delta * order) / (order - 1)
    books = {"train": 0.0, "holdout": 0.0}
    for parts in asked:
        after = {b: books[b] + sum(s for block, s in parts if block in (b, "all")) for b in books}
        entries = [
            charges.Entry(
                f"part {i}", dpops.Gaussian(noise_multiplier=(order / 2 / s / room) ** 0.5), block
            )
            for i, (block, s) in enumerate(parts)
        ]
        try:
            record(ledger, name, entries)
            books = after
        except dpops.BudgetExceeded:
            assert max(after.values()) > 1 - 1e-9
        status = ledger.status(name)
        assert status.used == pytest.approx(max(books.values()))
        assert status.used <= 1
        assert status.epsilon_spent <= epsilon


@settings(derandomize=True, deadline=None, database=None, max_examples=15)
@given(
    st.lists(
        st.builds(dpops.Laplace, noise_multiplier=st.floats(0.3, 9), count=st.integers(1, 4))
        | st.builds(dpops.Gaussian, noise_multiplier=st.floats(1, 9), count=st.integers(1, 4))
        | st.sampled_from([RUN, dpops.DpSgd(sampling_rate=0.1, noise_multiplier=3, steps=99)]),
        min_size=5,
        max_size=12,
    )
)
def test_mixed_mechanisms_stay_within_the_limit(shared, mechanisms):
    ledger, name = shared, uuid.uuid4().hex
    before = ledger.create_budget(name, epsilon=3, delta=1e-5)
    for mechanism in mechanisms:
        try:
            ledger.charge(name, mechanism, purpose="test")
        except dpops.BudgetExceeded:
            assert ledger.status(name) == before
        else:
            after = ledger.status(name)
            assert before.used < after.used <= 1
            assert before.epsilon_spent < after.epsilon_spent <= 3
            before = after


# Forked from a fresh interpreter, so the racers share one import and no test's threads.
RACE = """
import multiprocessing, sys
import dp_accounting, dpops
from dpops import Ledger

def race():
    start.wait()
    try:
        ledger.charge("people", dpops.Gaussian(noise_multiplier=2.8), purpose="race")
    except dpops.BudgetExceeded:
        sys.exit(3)

ledger = Ledger.open(sys.argv[1])
ledger.status("people")
forking = multiprocessing.get_context("fork")
start = forking.Barrier(20, timeout=120)
racers = [forking.Process(target=race) for _ in range(20)]
for racer in racers:
    racer.start()
for racer in racers:
    racer.join()
    print(racer.exitcode)
"""


@pytest.mark.parametrize("any_url", ["sqlite"], indirect=True)
def test_twenty_processes_racing_for_room_for_three(funded, any_url):
    before = funded.status("people")
    command = [sys.executable, "-c", RACE, any_url]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    assert sorted(ran.stdout.split()) == ["0"] * 3 + ["3"] * 17
    assert (before.cycles_left, funded.status("people").cycles_left) == (3, 0)
