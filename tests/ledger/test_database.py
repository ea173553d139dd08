import sqlite3
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import dpops
from dpops.ledger.ledger import database_of
from dpops.ledger.tables import REVISION, Table

# Running totals, a budget's forecast and a cycle's other keys change; history does not.
MUTABLE = {"totals", "budgets", "aliases", "groups"}


def sql(ledger, statement):
    with closing(sqlite3.connect(database_of(ledger).store.file)) as connection, connection:
        return connection.execute(statement).fetchall()


@pytest.fixture
def charged(ledger):
    ledger.create_budget("people", epsilon=3, delta=1e-5)
    ledger.charge("people", dpops.Laplace(noise_multiplier=2), purpose="a count")
    return ledger


@pytest.fixture
def url(charged):
    return f"sqlite:///{database_of(charged).store.file}"


def test_the_migrations_make_the_tables(ledger):
    with database_of(ledger).read() as session:
        context = MigrationContext.configure(session.connection(), opts={"compare_type": True})
        assert compare_metadata(context, Table.metadata) == []
        assert context.get_current_revision() == REVISION


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM entries",
        "DELETE FROM charges",
        "UPDATE entries SET block = 'elsewhere'",
        "DELETE FROM totals",
        "UPDATE budgets SET first_epsilon = 99",
    ],
)
def test_history_cannot_be_changed(charged, statement):
    with pytest.raises(sqlite3.IntegrityError, match="append-only"):
        sql(charged, statement)


def test_every_table_of_history_is_guarded(ledger):
    triggers = {name for (name,) in sql(ledger, "SELECT name FROM sqlite_master")}
    for table in set(Table.metadata.tables) - MUTABLE:
        assert {f"{table}_no_update", f"{table}_no_delete"} <= triggers


def test_spend_outlives_the_connection(charged, url):
    again = dpops.Ledger.open(url)
    assert again.identity == charged.identity
    assert again.status("people") == charged.status("people")
    assert again.status("people").used > 0


def test_a_ledger_is_never_made_over_another(url):
    with pytest.raises(dpops.LedgerError, match="exists already"):
        dpops.Ledger.create(url)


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


def test_a_newer_ledger_is_refused(charged, url):
    sql(charged, "UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(dpops.LedgerError, match="Upgrade dpops"):
        dpops.Ledger.open(url)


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
