import math
import sqlite3

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import dpops
from dpops.ledger.ledger import database_of
from dpops.ledger.tables import REVISION, Base, DriftRow
from tests.ledger.admin import funded, sql

# Running totals, a budget's forecast and a cycle's other keys change; history does not.
MUTABLE = {"totals", "budgets", "aliases", "groups"}
TRIGGERS = {
    "sqlite": "SELECT name FROM sqlite_master",
    "postgresql": "SELECT tgname FROM pg_trigger",
}


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/ledger.db"


@pytest.fixture
def charged(url):
    return funded(url)


def test_the_migrations_make_the_tables_and_guard_those_of_history(any_ledger, any_url):
    with database_of(any_ledger).read() as session:
        context = MigrationContext.configure(session.connection(), opts={"compare_type": True})
        assert compare_metadata(context, Base.metadata) == []
        assert context.get_current_revision() == REVISION
    triggers = {name for (name,) in sql(any_ledger, TRIGGERS[any_url.partition(":")[0]])}
    for table in set(Base.metadata.tables) - MUTABLE:
        assert {f"{table}_no_update", f"{table}_no_delete"} <= triggers


def test_history_cannot_be_changed(any_url):
    ledger = funded(any_url)
    for statement in [
        "DELETE FROM entries",
        "DELETE FROM charges",
        "UPDATE entries SET block = 'elsewhere'",
        "DELETE FROM totals",
        "UPDATE budgets SET first_epsilon = 99",
        "DELETE FROM links" if any_url.startswith("sqlite") else "TRUNCATE links",
    ]:
        with pytest.raises(dpops.LedgerError, match="append-only"):
            sql(ledger, statement)


def test_a_ledger_is_made_once_and_outlives_the_connection(any_url):
    with pytest.raises(dpops.LedgerError, match="no ledger"):
        dpops.Ledger.open(any_url)
    first = funded(any_url)
    with pytest.raises(dpops.LedgerError, match="exists already"):
        dpops.Ledger.create(any_url)
    again = dpops.Ledger.open(any_url)
    assert again.identity == first.identity
    assert again.status("people") == first.status("people")
    assert again.status("people").used > 0


def test_figures_that_are_not_finite_are_kept(any_url):
    ledger, figures = funded(any_url), {"outcome": "é", "all": [math.nan, math.inf, -math.inf, 0.1]}
    with database_of(ledger).write() as session:
        session.add(DriftRow(project="clinic", charge_id=1, figures=figures))
    with database_of(ledger).read() as session:
        assert repr(session.get_one(DriftRow, 1).figures) == repr(figures)
    assert ledger.verify().ok


def test_a_missing_ledger_is_an_error_and_stays_missing(charged, url):
    file = database_of(charged).store.file
    file.unlink()
    with pytest.raises(dpops.LedgerError):
        dpops.Ledger.open(url)
    with pytest.raises(dpops.LedgerError):
        charged.status("people")
    assert not file.exists()


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda _: b"not a database" * 99, lambda whole: whole[: len(whole) // 2]],
    ids=["emptied", "overwritten", "cut short"],
)
def test_a_damaged_ledger_is_an_error(charged, url, damage):
    file = database_of(charged).store.file
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(dpops.LedgerError, match="backup"):
        dpops.Ledger.open(url).status("people")


def test_a_newer_ledger_is_refused(any_ledger, any_url):
    sql(any_ledger, "UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(dpops.LedgerError, match="Upgrade dpops"):
        dpops.Ledger.open(any_url)


def test_a_full_disk_refuses_the_charge_and_keeps_the_books(charged, url, monkeypatch):
    before, connect = charged.status("people"), sqlite3.dbapi2.connect

    def cannot_grow(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.execute("PRAGMA max_page_count = 1")
        return connection

    with monkeypatch.context() as patch:
        patch.setattr(sqlite3.dbapi2, "connect", cannot_grow)
        with pytest.raises(dpops.LedgerError, match="full"):
            charged.charge("people", dpops.Laplace(noise_multiplier=9), purpose="long" * 2500)
    assert dpops.Ledger.open(url).status("people") == before


@pytest.mark.parametrize("address", ["", "ledger.db", "sqlite://", "sqlite:///:memory:"])
def test_an_address_must_name_a_lasting_place(address):
    with pytest.raises(dpops.InputError):
        dpops.Ledger.create(address)
