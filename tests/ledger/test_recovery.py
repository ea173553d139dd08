import os
import shutil
from pathlib import Path

import pytest

import dpops
from dpops.accounting.rdp import price
from dpops.errors import LedgerUnavailable, RolledBack
from dpops.ledger import budgets, charges, claims, parties, people
from dpops.ledger.integrity.recovery import recover
from dpops.ledger.integrity.witness import Witness
from dpops.ledger.ledger import database_of
from dpops.ledger.tables import ChargeRow, GroupRow, OptOutRow
from tests.ledger.admin import COUNT, SIGNED, back_up, funded, pay


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/ledger.db"


def recovered(ledger):
    done = recover(database_of(ledger), **SIGNED)
    assert ledger.verify().problems == ()
    return done


def books(ledger):
    """All that decides what may still be spent, and on whom."""
    with database_of(ledger).read() as session:
        return {
            budget.name: {
                "status": budgets.status(budget),
                "terms": (budget.salt, budget.purposes, budget.drift_used),
                "totals": {(total.party, total.block): total.curve for total in budget.totals},
                "allowances": {p: parties.allowance(budget, p) for p in parties.names(budget)},
                "groups": {g.name: (g.people, g.drift_used) for g in budget.groups},
                "opt-outs": [(row.ids, row.people) for row in budget.opt_outs],
            }
            for budget in budgets.every(session)
        }


def make_renewing(ledger):
    with database_of(ledger).write() as session:
        limit = budgets.get(session, "people").limit
        terms = {"unit": "person", "ids": "id", "rationale": "", "cycle_share": None}
        budgets.create(session, "renewing", limit, renews=True, **terms)
        people.key(session, create=True)


def read_groups(ledger, *names, stage="train"):
    with database_of(ledger).write() as session:
        budget = budgets.get(session, "renewing")
        for name in set(names) - {group.name for group in budget.groups}:
            budget.groups.append(GroupRow(name=name, people=os.urandom(32), drift_used=0))
        entries = [charges.Entry("count", COUNT)]
        charges.record(session, budget, entries, purpose="x", groups=list(names), stage=stage)
        for group in budget.groups:
            if stage == "drift" and group.name in names:
                group.drift_used += charges.cost_of(entries).used(budget.limit)


def test_a_restore_blocks_until_all_that_was_lost_is_recorded_again(any_url, tmp_path):
    ledger = funded(any_url)
    unused = pay(ledger, key="claimed later")
    restore = back_up(any_url, tmp_path)
    ledger.spend("people", COUNT, purpose="a count", key="claimed later")
    ledger.amend("people", epsilon=4, purposes=["a count"], **SIGNED)
    ledger.allow("people", "partner", epsilon=2, **SIGNED)
    ledger.create_budget("staff", epsilon=3, delta=1e-5)
    ledger.spend(["people", "staff"], COUNT, purpose="a count", key="joint")
    pay(ledger, key="shared", recipient="partner")
    make_renewing(ledger)
    read_groups(ledger, "May")
    read_groups(ledger, "May", "June", stage="drift")
    with database_of(ledger).write() as session:
        budget = budgets.get(session, "renewing")
        budget.opt_outs.append(OptOutRow(ids="id", people=b"\0\xff" * 8))
    before = books(ledger)

    for _ in range(2):
        restore()
        assert "rolled back" in ledger.verify().problems[0]
        for blocked in (lambda: ledger.status("people"), lambda: pay(ledger)):
            with pytest.raises(RolledBack, match="dpops recover"):
                blocked()
        done = recovered(ledger)
        assert (done.charges, done.new_witness, done.gaps) == (5, False, ())
        ledger.spend(["people", "staff"], COUNT, purpose="a count", key="joint")
        pay(ledger, key="shared", recipient="partner")
        assert books(ledger) == before
        with database_of(ledger).read() as session:
            assert session.get_one(ChargeRow, unused.id).claim
            assert people.key(session)
    with pytest.raises(dpops.InputError, match="Nothing was lost"):
        recovered(ledger)


def test_a_charge_used_before_and_after_a_restore_is_paid_twice(postgres, tmp_path, monkeypatch):
    def on(machine):
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / machine))
        return dpops.Ledger.open(url)

    def use(machine):
        with database_of(on(machine)).write() as session:
            assert claims.claim(session.get_one(ChargeRow, charge.id))

    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "unaware"))
    ledger = funded(url := postgres.new_database())
    ledger.allow("people", "partner", epsilon=2, **SIGNED)
    before, charge = ledger.status("people").used, pay(ledger, recipient="partner")
    once, restore = ledger.status("people").used - before, back_up(url, tmp_path)
    use("other")
    restore()
    use("unaware")
    assert recovered(on("other")).charges == 1
    with pytest.raises(dpops.InputError, match="Nothing was lost"):
        recovered(on("other"))
    assert on("other").status("people").used == pytest.approx(before + 2 * once)
    received = books(on("other"))["people"]["totals"]["partner", "all"]
    assert received == price(COUNT) + price(COUNT)


def test_machines_with_witnesses_of_their_own_recover_in_any_order(postgres, tmp_path, monkeypatch):
    def on(machine):
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / machine))
        return dpops.Ledger.open(url)

    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "old"))
    funded(url := postgres.new_database()).allow("people", "partner", epsilon=1, **SIGNED)
    assert (tmp_path / "old/dpops").stat().st_mode & 0o077 == 0
    restore = back_up(url, tmp_path)
    pay(on("old"), key="first")
    on("old").allow("people", "partner", epsilon=3, **SIGNED)
    pay(on("old"))
    pay(on("new"), key="first", recipient="partner")
    on("new").allow("people", "partner", epsilon=2, **SIGNED)
    pay(on("new"))
    before = books(on("new"))
    restore()

    assert recovered(on("new")).gaps
    with pytest.raises(RolledBack):
        pay(on("old"))
    assert not recovered(on("old")).gaps
    recovered(on("new"))
    assert books(on("old")) == books(on("new")) == before


def test_nobody_gets_a_fresh_budget_from_a_ledger_that_went_on_after_a_restore(url, tmp_path):
    ledger = funded(url)
    make_renewing(ledger)
    restore = back_up(url, tmp_path)
    (tmp_path / "other").mkdir()
    shutil.copy(database_of(ledger).witness.log.file, tmp_path / "other")
    unaware = dpops.Ledger.open(f"{url}?witness={tmp_path}/other")
    for _ in range(2):
        read_groups(ledger, "lost")
    restore()
    for _ in range(3):
        read_groups(unaware, "taken for new")
    with pytest.raises(RolledBack):
        ledger.status("renewing")

    one = unaware.status("people").used
    assert recovered(ledger).charges == 2
    assert unaware.status("renewing").used == pytest.approx(5 * one)
    restore()
    assert recovered(ledger).charges == 5
    assert ledger.status("renewing").used == pytest.approx(5 * one)


def test_a_budget_made_again_pays_for_the_lost_one_and_says_what_is_missing(url, tmp_path):
    ledger = funded(url)
    restore = back_up(url, tmp_path)
    (tmp_path / "other").mkdir()
    shutil.copy(database_of(ledger).witness.log.file, tmp_path / "other")
    make_renewing(ledger)
    read_groups(ledger, "lost")
    restore()
    make_renewing(dpops.Ledger.open(f"{url}?witness={tmp_path}/other"))
    assert "opt-outs must be listed again" in recovered(ledger).gaps[0]
    assert list(books(ledger)["renewing"]["totals"]) == [("", "all")]


@pytest.mark.parametrize("cut", [1, 40, 200])
def test_a_torn_last_line_is_written_again(url, tmp_path, cut):
    ledger = funded(url)
    restore, file = back_up(url, tmp_path), database_of(ledger).witness.log.file
    pay(ledger)
    file.write_bytes(file.read_bytes()[:-cut])
    assert ledger.verify().witnessed == ledger.verify().links - 1
    pay(ledger)
    before = books(ledger)
    restore()
    assert recovered(ledger).charges == 2
    assert books(ledger) == before


def test_a_damaged_line_loses_only_itself_and_is_reported(url, tmp_path):
    ledger = funded(url)
    restore, file = back_up(url, tmp_path), database_of(ledger).witness.log.file
    pay(ledger, key="damaged")
    pay(ledger)
    file.write_bytes(file.read_bytes().replace(b'"damaged"', b"\0\xff"))
    restore()
    done = recovered(ledger)
    assert (done.charges, len(done.gaps)) == (1, 1)


def test_a_charge_whose_writer_died_before_telling_is_told_by_the_next(url, tmp_path, monkeypatch):
    ledger = funded(url)
    restore = back_up(url, tmp_path)

    def die(_witness, _file, lines):
        if lines:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Witness, "append", die)
        with pytest.raises(KeyboardInterrupt):
            pay(ledger, key="once")
    before = books(ledger)
    assert ledger.verify().ok
    pay(ledger, key="once")
    restore()
    assert recovered(ledger).charges == 1
    assert books(ledger) == before


@pytest.mark.parametrize("lose", [Path.unlink, lambda file: file.write_text("")])
def test_a_lost_witness_stops_charges_until_someone_signs_for_a_new_one(url, lose):
    ledger = funded(url)
    before = books(ledger)
    lose(database_of(ledger).witness.log.file)
    with pytest.raises(dpops.LedgerError, match="missing or empty"):
        pay(ledger)
    assert "missing or empty" in ledger.verify().problems[0]
    assert recovered(ledger).new_witness
    assert books(ledger) == before
    pay(ledger)


def test_nothing_is_charged_without_a_witness_to_write_to(url, monkeypatch):
    ledger, real = funded(url), Path.open
    before = books(ledger)

    def read_only(file, mode="r", **options):
        if "+" in mode:
            raise PermissionError(13, "Permission denied")
        return real(file, mode, **options)

    monkeypatch.setattr(Path, "open", read_only)
    with pytest.raises(LedgerUnavailable, match="Permission denied"):
        pay(ledger)
    assert books(ledger) == before
