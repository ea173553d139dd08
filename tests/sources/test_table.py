import csv
import sqlite3
from contextlib import closing

import duckdb
import psycopg
import pytest

from dpops.data.table import Table
from dpops.errors import InputError
from dpops.project.file_tables import Dialect
from dpops.sources import project_source, table
from dpops.sources.base import Delivery
from dpops.stores.login import Login
from scripts.local_airflow import free_port
from tests.sources.contract import SourceContract, rows_in
from tests.stack import COLUMNS, PATH, copy_in, into_table, scores, without_password
from tests.support import Clinic, dpops_command
from tests.toy_learner import ToyLearner


@pytest.fixture(autouse=True)
def _password(postgres, monkeypatch):
    monkeypatch.setenv("DPOPS_DATA_PASSWORD", postgres.password)


@pytest.fixture
def stored(toy_clinic, postgres):
    """A project with a probe and drift checks, and the address of its database."""
    toy_clinic.edit("[training]", "[drift]\nshare = 0.1\n[training]")
    url = into_table(toy_clinic.edit("[label]", "probe = true\n[label]"), postgres)
    return toy_clinic.ready(), url


def outcome(clinic, *command):
    ran = clinic(*command or ["run"], "--json")
    assert ran.out, ran.text
    return ran.json["outcome"]


class TestTableSource(SourceContract):
    @pytest.fixture
    def clinic(self, tmp_path):
        (clinic := Clinic(tmp_path, people=50)).add_visits(80)
        return clinic

    @pytest.fixture(params=["postgresql", "sqlite"])
    def source(self, request, clinic, postgres):
        if request.param == "postgresql":
            into_table(clinic, postgres)
            return project_source(clinic.project)
        with closing(sqlite3.connect(clinic.folder / "data.db")) as database, database:
            database.execute(f"CREATE TABLE visits ({COLUMNS})")
            for file in clinic.folder.glob("visits/*"):
                rows = list(csv.reader(file.read_text().splitlines()))[1:]
                database.executemany("INSERT INTO visits VALUES (?, ?, ?, ?, ?, ?)", rows)
        clinic.edit(PATH, 'url = "sqlite:///data.db"\ntable = "visits"')
        return project_source(clinic.project)


@pytest.mark.parametrize("by_copy", [True, False])
def test_each_type_reads_as_in_parquet_whatever_the_server_s_defaults(
    postgres, tmp_path, monkeypatch, by_copy
):
    values = {
        "truth": "true",
        "day": "'2024-03-01'::date",
        "moment": "'2024-03-01 10:00:00'::timestamp",
        "instant": "'2024-03-01 10:00:00+02'::timestamptz",
        "share": "0.30000000000000004::float8",
        "money": "12.50::decimal(6, 2)",
        "code": "'00000000-0000-0000-0000-0000000000ff'::uuid",
        '100% "odd": name': "E'a \"b\", \\\\.\\r\\nc\\rü'",
        "nothing": "NULL::text",
        "bytes": "'ab'::bytea",
    }
    quoted = (f"""{value} AS "{name.replace('"', '""')}\"""" for name, value in values.items())
    select = f"SELECT {', '.join(quoted)}"
    defaults = {"DateStyle": "German", "TimeZone": "Asia/Tokyo", "extra_float_digits": "0"}
    url = postgres.new_database(
        **defaults | {"bytea_output": "escape"} if by_copy else {"TimeZone": "UTC"}
    )
    postgres.sql(f'CREATE SCHEMA "Odd"; CREATE VIEW "Odd"."a; b" AS {select}', url)
    duckdb.sql(select).write_parquet(str(parquet := tmp_path / "same.parquet"))
    if not by_copy:
        monkeypatch.setattr(table, "_copied", lambda *given: table._selected(*given, True))
        del values["instant"]  # Python writes +00:00 for +00, which is read as the same date.
    source = table.TableSource(without_password(url, postgres), "Odd.a; b", Login(), tmp_path)
    features = dict.fromkeys(values, "category")

    def texts(parts):
        columns = Table(parts, Dialect(), features).columns()
        return {name: list(column.values[column.codes]) for name, column in columns.items()}

    assert texts(Delivery.from_source(source).read()) == texts([parquet])


def test_a_reader_needs_only_the_project_s_columns(clinic, postgres, monkeypatch):
    url = into_table(clinic, postgres)
    postgres.sql(
        """ALTER TABLE visits ADD name text; CREATE ROLE narrow LOGIN PASSWORD 'p@ss/%';
        GRANT SELECT (patient, age, dose, plan, ward, returned) ON visits TO narrow""",
        url,
    )
    monkeypatch.setenv("DPOPS_DATA_PASSWORD", "p@ss/%")
    source = project_source(clinic.edit("//dpops@", "//narrow@").project)
    delivery = Delivery.from_source(source)
    assert len(rows_in(delivery, clinic).labels) == 4000
    with pytest.raises(InputError, match="InsufficientPrivilege"):
        delivery.read()


def test_a_stage_sees_none_of_a_change_that_is_committed_while_it_reads(clinic, postgres):
    url = into_table(clinic, postgres)
    postgres.sql(
        """CREATE EXTENSION dblink;
        CREATE VIEW emptied AS SELECT * FROM visits
        WHERE patient <> 2
            OR dblink_exec(current_setting('test.url'), 'DELETE FROM visits') <> ''""",
        url,
    )
    postgres.sql(f"ALTER DATABASE {url.rpartition('/')[2]} SET test.url = '{url}'")
    source = project_source(clinic.edit('"visits"', '"emptied"').project)
    assert len(rows_in(Delivery.from_source(source), clinic).labels) == 4000
    assert postgres.sql("SELECT count(*) FROM visits", url) == [(0,)]


def test_an_unchanged_table_never_pays_again_even_when_the_budget_is_spent(stored, postgres):
    clinic, url = stored
    for _ in range(3):
        assert outcome(clinic) == "deployed"
        used = clinic.used
        postgres.sql("UPDATE visits SET age = age WHERE patient % 3 = 0", url)
        assert (outcome(clinic), outcome(clinic, "drift"), clinic.used) == (
            *["unchanged"] * 2,
            used,
        )
        postgres.sql("UPDATE visits SET dose = dose + 1 WHERE patient = 1", url)
    assert (outcome(clinic), clinic.used) == ("blocked", used)


def test_a_table_in_use_finishes_its_cycle_and_says_that_it_changed(stored, postgres):
    clinic, url = stored
    notes = []
    for stage in ("charge", "train", "measure", "deploy"):
        ran = clinic("stage", stage, "--json")
        assert ran.status == 0, ran.text
        notes += ran.json["notes"]
        postgres.sql("INSERT INTO visits SELECT * FROM visits LIMIT 1", url)
    assert any("changed after the probe" in note for note in notes)
    assert any("changed after training" in note for note in notes)


def test_stages_on_an_unchanged_table_note_no_change(stored):
    for stage in ("charge", "train", "measure"):
        assert "changed" not in str(stored[0]("stage", stage, "--json").json["notes"])


def test_without_the_ledger_s_key_a_table_is_refused_and_not_paid_for_again(stored, monkeypatch):
    clinic, _ = stored
    assert outcome(clinic) == "deployed"
    used, file = clinic.used, next(clinic.folder.glob(".dpops/*.key"))
    key = file.read_text()
    file.unlink()
    for given, cause in [("", "Cannot use the key"), ("ab" * 32, "not this ledger's"), ("x", "64")]:
        monkeypatch.setenv("DPOPS_KEY", given)
        assert cause in clinic("run").err
    monkeypatch.setenv("DPOPS_KEY", key)
    assert (outcome(clinic), clinic.used, file.exists()) == ("unchanged", used, False)


def test_drift_and_predict_take_a_table_and_a_check_is_paid_once_for_each_state(stored, postgres):
    clinic, url = stored
    assert outcome(clinic) == "deployed"
    postgres.sql(f"CREATE TABLE recent ({COLUMNS})", url)
    copy_in(url, new := clinic.add_visits(), "recent")
    expected = scores(clinic("predict", new))
    assert scores(clinic("predict", "--table", "recent")) == expected
    assert (
        scores(clinic("predict", without_password(url, postgres), "--table", "recent")) == expected
    )

    checks = [clinic("drift", "--table", "recent", "--json").json for _ in range(2)]
    postgres.sql("UPDATE recent SET age = 90", url)
    checks.append(clinic("drift", "--table", "recent", "--json").json)
    assert [check["paid"] for check in checks] == [True, False, True]
    assert checks[2]["outcome"] == "drift"


FAULTS = {
    "DELETE FROM visits": "has no rows",
    "DROP TABLE visits": "no table or view",
    "ALTER TABLE visits RENAME dose TO doses": 'did you mean "doses"',
    "ALTER TABLE visits ALTER ward TYPE text[] USING ARRAY[ward]": "it holds lists",
    "ALTER TABLE visits RENAME TO kept; CREATE VIEW visits AS SELECT patient, age, dose, ward, "
    "returned, ('secret ' || plan)::int AS plan FROM kept": "InvalidTextRepresentation",
}


@pytest.mark.parametrize("statement", FAULTS)
def test_a_table_that_cannot_be_used_is_free_and_no_cell_is_quoted(stored, postgres, statement):
    clinic, url = stored
    postgres.sql(statement, url)
    ran = clinic("run")
    assert (ran.status, FAULTS[statement] in ran.err, clinic.used) == (2, True, 0), ran.text
    assert "secret" not in ran.text


@pytest.mark.parametrize("fault", ["down", "denied", "locked"])
def test_a_fault_is_free_before_the_charge_and_after_it(stored, postgres, monkeypatch, fault):
    clinic, url = stored
    text = clinic.file.read_text()

    def fails():
        with monkeypatch.context() as patch, psycopg.connect(url) as other:
            if fault == "down":
                clinic.edit(f":{postgres.port}/", f":{free_port()}/")
            elif fault == "denied":
                patch.setenv("DPOPS_DATA_PASSWORD", "hunter2")
            else:
                patch.setattr(table, "LOCK_WAIT_SECONDS", 0.1)
                other.execute("LOCK visits")
            ran = clinic("run")
        clinic.file.write_text(text)
        assert (ran.status, "no budget" in ran.err, "hunter2" in ran.err) == (2, True, False)

    fails()
    assert clinic.used == 0
    assert outcome(clinic, "stage", "charge") == "charged"
    used = clinic.used
    fails()
    assert (outcome(clinic), clinic.used) == ("deployed", used)


def test_new_drafts_from_a_table_and_refuses_to_write_its_password(clinic, postgres, tmp_path):
    url, file = into_table(clinic, postgres), tmp_path / "dpops.toml"
    roles = ("--table", "visits", "--person", "patient", "--label", "returned", "--positive", "yes")
    refused = dpops_command("new", url, *roles, "-p", file)
    assert (refused.status, postgres.password in refused.text, file.exists()) == (2, False, False)
    ran = dpops_command("new", without_password(url, postgres), *roles, "-p", file)
    assert ran.status == 0, ran.text
    assert 'table = "visits"' in file.read_text()
    assert 'dose = "number"' in file.read_text()


def test_the_first_row_is_read_as_any_other(postgres, tmp_path):
    url = postgres.new_database()
    postgres.sql(
        "CREATE VIEW marked AS SELECT chr(65279) || 'a' AS id FROM generate_series(1, 2)", url
    )
    source = table.TableSource(without_password(url, postgres), "marked", Login(), tmp_path)
    column = Table(Delivery.from_source(source).read(), Dialect(), {"id": "category"}).column("id")
    assert len(column.values) == 1


def test_rows_that_await_a_label_are_checked_for_drift_only_once_they_change(toy_clinic, postgres):
    clinic = toy_clinic.edit("[training]", "[drift]\nshare = 0.1\nchecks = 1\n[training]")
    postgres.sql(
        "UPDATE visits SET returned = NULL WHERE patient = 1", url := into_table(clinic, postgres)
    )
    used = clinic.ready(cycles=1).used
    assert (outcome(clinic, "drift"), clinic.used) == ("unchanged", used)
    postgres.sql("INSERT INTO visits VALUES (0, 30, 1, 'full', 'north', NULL)", url)
    assert [clinic("drift", "--json").json["paid"] for _ in range(2)] == [True, False]


def test_a_drafted_boolean_scores_alike_however_it_is_exported(clinic, postgres, tmp_path):
    url, file = into_table(clinic, postgres), tmp_path / "drafted/dpops.toml"
    flags = """SELECT patient, nullif(age, 54) > 54 AS "Is Old", returned = 'yes' AS returned"""
    postgres.sql(f"CREATE VIEW flags AS {flags} FROM visits", url)
    roles = ("--table", "flags", "--person", "patient", "--label", "returned", "--positive", "true")
    assert dpops_command("new", without_password(url, postgres), *roles, "-p", file).status == 0
    text = file.read_text().replace("saved_model = true", "").replace("= 1.0", "= 8.0")
    file.write_text(text)
    for command in ("init", "run"):
        ran = dpops_command(command, "-p", file)
        assert ran.status == 0, ran.text
    cells = "true", "t", "1.0", "TRUE", "false", "f", "0", "False", "", "maybe"
    (rows := tmp_path / "rows.csv").write_text("".join(f"{c},x\n" for c in ("is old", *cells)))
    found = scores(dpops_command("predict", rows, "-p", file))
    assert found == [found[0]] * 4 + [found[4]] * 4 + [found[8]] * 2
    assert len(set(found)) == 3
    assert found[0] > found[4] + 0.3


def test_workers_agree_on_a_table_exactly_if_they_read_the_same_rows(stored, postgres, monkeypatch):
    (clinic, url), identities = stored, []

    def fit(learner, run):
        identities.append(run.identity)
        raise InputError("Stopped.")

    monkeypatch.setattr(ToyLearner, "fit", fit)
    for change in ("age", "age", "age + 1"):
        postgres.sql(f"UPDATE visits SET age = {change} WHERE patient = 1", url)
        assert "Stopped" in clinic("run").err
    assert identities[0] == identities[1] != identities[2]
