import json
import re
import subprocess
import sys
import traceback
from pathlib import Path

import psycopg
import pytest

import dpops
from dpops.errors import LedgerUnavailable
from dpops.ledger import budgets, charges
from dpops.ledger.ledger import database_of
from tests.ledger.admin import COUNT, funded, pay, sql
from tests.postgres import Server, pooled

HOSTILE = {
    "default_transaction_isolation": "serializable",
    "synchronous_commit": "off",
    "extra_float_digits": -5,
    "timezone": "Asia/Kathmandu",
    "datestyle": "German",
    "bytea_output": "escape",
    "client_encoding": "latin1",
}
# Forked from a fresh interpreter, so the racers share one import and no test's threads.
RACE = """
import itertools, json, multiprocessing, os, sys, time
import dpops
from dpops.errors import LedgerUnavailable

def tell(*event):
    os.write(1, json.dumps(event).encode() + b"\\n")

def race(racer):
    for number in itertools.count():
        key = f"{racer}-{number}"
        while True:
            try:
                ledger.charge("people", count, purpose="race", key=key)
                tell("paid", key)
                ledger.status("people")
                break
            except LedgerUnavailable:
                tell("cut off", key)
                time.sleep(0.5)
            except dpops.BudgetExceeded:
                return

ledger, count = dpops.Ledger.open(sys.argv[1]), dpops.Gaussian(noise_multiplier=10)
ledger.charge("people", count, purpose="race", key="first")
ledger.status("people")
racers = [multiprocessing.get_context("fork").Process(target=race, args=[n]) for n in range(32)]
for racer in racers:
    racer.daemon = True
    racer.start()
deadline = time.monotonic() + 300
for racer in racers:
    racer.join(max(0, deadline - time.monotonic()))
sys.exit(any(racer.exitcode != 0 for racer in racers))
"""


def test_32_racers_fill_a_budget_exactly_while_the_server_is_killed_under_them():
    # So rarely is the log flushed that a commit which did not wait for it would be lost.
    with Server(wal_writer_delay="10s") as server:
        url = server.new_database(**HOSTILE)
        ledger = dpops.Ledger.create(url)
        room = ledger.create_budget("people", epsilon=3, delta=1e-5, typical=COUNT).cycles_left
        paid, cut_off, kills = {"first"}, set(), [room // 4, room // 2]
        command = [sys.executable, "-c", RACE, url]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as race:
            for event, key in map(json.loads, race.stdout):
                (paid if event == "paid" else cut_off).add(key)
                if kills and len(paid) >= kills[0]:
                    del kills[0]
                    server.restart()
        assert race.returncode == 0
        assert cut_off
        server.restart()
        assert {key for (key,) in sql(ledger, "SELECT key FROM charges")} == paid
        assert len(paid) == room > 32
        assert ledger.status("people").used <= 1
        assert ledger.verify().problems == ()


def test_the_servers_defaults_change_nothing(postgres):
    ledger = dpops.Ledger.create(postgres.new_database(**HOSTILE))
    ledger.create_budget("ε people", epsilon=1 / 3, delta=1e-5)
    assert ledger.status("ε people").epsilon_limit == 1 / 3
    assert sql(ledger, "SHOW synchronous_commit") == [("on",)]
    assert sql(ledger, "SHOW transaction_isolation") == [("read committed",)]
    assert ledger.verify().ok


@pytest.mark.parametrize("table", ["alembic_version", "projects"])
def test_another_programs_database_is_left_alone(postgres, table):
    url = postgres.new_database()
    postgres.sql(f"CREATE TABLE {table} (theirs text)", url)
    with pytest.raises(dpops.LedgerError, match="no ledger"):
        dpops.Ledger.open(url)
    with pytest.raises(dpops.LedgerError, match="database of its own"):
        dpops.Ledger.create(url)
    tables = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
    assert postgres.sql(tables, url) == [(table,)]


def test_no_error_shows_a_password(postgres):
    url, password = postgres.new_database(), postgres.password
    bare = url.replace(f":{password}", "")
    for address, cause in {
        url: "no ledger",
        f"{bare}?password={password}": "no ledger",
        postgres.url("missing"): "does not exist",
        url.replace(password, f"{password}x"): "authentication failed",
        url.replace(password, f"x@{password}") + "?hostaddr=127.0.0.1": "%40",
        url.replace("postgresql", "mysql"): "must name",
        f"{url}?colour=red": '"colour" is not an option',
        f"{url}?port=none": "not valid",
        f"{url}?witness=relative": "full path",
    }.items():
        with pytest.raises(dpops.DpopsError, match=cause) as refusal:
            dpops.Ledger.open(address)
        assert password not in "".join(traceback.format_exception(refusal.value))


def test_the_rights_that_the_manual_names_are_enough(postgres):
    ledger = funded(url := postgres.new_database())
    postgres.sql(
        f"""CREATE USER reader PASSWORD '{postgres.password}';
        CREATE USER writer PASSWORD '{postgres.password}';
        GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader;
        GRANT SELECT, INSERT, UPDATE ON ALL TABLES IN SCHEMA public TO writer;
        GRANT USAGE ON ALL SEQUENCES IN SCHEMA public TO writer""",
        url,
    )
    reader, writer = (dpops.Ledger.open(url.replace("dpops:", u)) for u in ("reader:", "writer:"))
    pay(writer)
    with pytest.raises(LedgerUnavailable, match="Grant"):
        pay(reader)
    assert reader.status("people") == ledger.status("people")
    assert reader.verify().ok


@pytest.mark.parametrize("options", ["", "?prepare_threshold=None"])
def test_the_ledger_works_behind_pgbouncer_in_transaction_mode(postgres, options):
    with pooled(postgres, postgres.new_database()) as url:
        ledger = funded(url + options)
        # Entries in one transaction repeat a statement often enough for the driver to prepare it.
        for _ in range(2):
            with database_of(ledger).write() as session:
                for _ in range(8):
                    entries = [charges.Entry("count", dpops.Gaussian(noise_multiplier=100))]
                    charges.record(session, budgets.get(session, "people"), entries, purpose="x")
        assert ledger.verify().ok
        assert sql(ledger, "SELECT count(*) FROM charges") == [(17,)]


def test_an_option_of_the_driver_cannot_switch_transactions_off(postgres):
    with pytest.raises(dpops.InputError, match='"autocommit" is not an option'):
        dpops.Ledger.create(postgres.new_database() + "?autocommit=true")


def test_the_manual_s_grant_for_dashboards_hides_the_lists_of_people(postgres, clinic, monkeypatch):
    monkeypatch.setenv("DPOPS_LEDGER", url := postgres.new_database())
    clinic.edit("cycles = 3", 'cycles = 3\nrenew = "new_people"').ready()
    assert clinic("stage", "charge").status == 0
    manual = (Path(__file__).parents[2] / "docs/ledger.md").read_text()
    (grant,) = re.findall(r"```sql\n([^`]*dashboard[^`]*)```", manual)
    postgres.sql(f"CREATE USER dashboard PASSWORD '{postgres.password}'; {grant}", url)

    monkeypatch.setenv("DPOPS_LEDGER", narrow := url.replace("dpops:", "dashboard:"))
    assert "dpops_ledger_up 1" in clinic("metrics").out
    assert clinic("status").status == clinic("history").status == 0
    for table in ("groups", "opt_outs"):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            postgres.sql(f"SELECT length(people) FROM {table}", narrow)
