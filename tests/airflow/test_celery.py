"""A cycle's stages on two Celery workers that share a PostgreSQL ledger."""

import json
import os
import secrets
import sys
from contextlib import suppress

import psutil
import pytest

from tests.airflow.cluster import cluster
from tests.airflow.server import Rest
from tests.ledger.admin import back_up
from tests.renewing import deliver, renewing_clinic
from tests.support import Clinic

# Each stage follows one that ran on the other worker.
QUEUES = {
    "check": "north",
    "charge": "south",
    "train": "north",
    "measure": "south",
    "gate": "north",
    "approve": "south",
    "deploy": "north",
}
DAGS = """
import os, tempfile
from airflow.sdk import DAG
from dpops.airflow import BudgetSensor, ChargeOperator, DriftOperator, RetrainingCycle

def where(context):
    print("Folders:", os.path.expanduser("~"), tempfile.gettempdir())

def dag(name):
    return DAG(name, is_paused_upon_creation=False, default_args={{"pre_execute": where}})

with dag("spread") as spread:
    RetrainingCycle("{folder}/spread/dpops.toml", conn_id="spread", python="{python}")
    for stage, queue in {queues}.items():
        spread.get_task("cycle." + stage).queue = queue
with dag("few"):
    project = {{"project": "{folder}/few/dpops.toml", "conn_id": "few"}}
    ChargeOperator(task_id="charge", python="{python}", **project)
with dag("restored"):
    project = {{"project": "{folder}/restored/dpops.toml", "conn_id": "restored"}}
    BudgetSensor(task_id="room", retries=3, **project)
    DriftOperator(task_id="drift", queue="south", **project)
    ChargeOperator(task_id="charge", **project)
"""
# The password has what an address must escape. The secret is what no escaping changes.
SECRET = secrets.token_hex(8)
PASSWORD = f"{SECRET}@/:%40 ?"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("celery")


@pytest.fixture(scope="module")
def rest(folder, worker_python):
    dags = DAGS.format(folder=folder, python=sys.executable, queues=QUEUES)
    with cluster(folder, worker_python, dags, ["north", "south"]) as airflow:
        yield Rest(airflow)


@pytest.fixture(scope="module")
def connect(rest, folder, postgres):
    """Makes a project's ledger as its owner, and a connection to it for a mere writer."""
    postgres.sql(f"CREATE ROLE worker LOGIN PASSWORD '{PASSWORD}'")

    def make(clinic):
        database = postgres.new_database()
        url = f"{database}?witness={folder}/shared/witness&keys={folder}/shared/keys"
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("DPOPS_LEDGER", url)
            clinic.ready()
        for grant in ("SELECT, INSERT, UPDATE ON ALL TABLES", "USAGE ON ALL SEQUENCES"):
            postgres.sql(f"GRANT {grant} IN SCHEMA public TO worker", database)
        connection = {
            "connection_id": clinic.folder.name,
            "conn_type": "dpops",
            "login": "worker",
            "password": PASSWORD,
            "extra": json.dumps({"ledger": f"postgresql://{url.partition('@')[2]}"}),
        }
        rest("POST", "/connections", json=connection)
        return url

    return make


@pytest.fixture(scope="module")
def deployed(rest, folder, connect):
    """The budget renews, so the workers need its key as well."""
    clinic = renewing_clinic(folder / "spread", cycles=1, min_people=1000)
    deliver(clinic, 1, range(4000))
    url = connect(clinic)
    run = rest.trigger("spread")
    assert run.end() == "success", logs(folder)
    return clinic, url, run


def logs(folder, run=None, task=None):
    """Every log under the folder, or one task's. No log server runs, so they are read as files."""
    files = f"run_id={run.id}/task_id={task}/*.log" if run else "*.log"
    return "\n".join(file.read_text() for file in folder.rglob(files))


def test_stages_on_two_workers_make_one_cycle_that_is_charged_once(
    deployed, folder, postgres, monkeypatch
):
    clinic, url, run = deployed
    for stage, queue in QUEUES.items():
        home = folder / queue
        assert f"Folders: {home} {home}/tmp" in logs(home, run, f"cycle.{stage}")
        assert run.task(f"cycle.{stage}")["try_number"] == 1
        assert not list(home.rglob("*.witness")) + list(home.rglob("*.key"))

    paid = "SELECT stage FROM charges WHERE cycle_id IS NOT NULL ORDER BY id"
    assert postgres.sql(paid, url.partition("?")[0]) == [("train",), ("measure",)]
    monkeypatch.setenv("DPOPS_LEDGER", url)
    assert clinic.versions == ["1"]
    assert clinic("gate", clinic.serving / "1").status == 0
    verified = clinic("verify")
    assert verified.status == 0, verified.text


def test_the_address_and_password_are_in_no_log(deployed, folder):
    _, url, _ = deployed
    assert "Step 40 of 40" in (everything := logs(folder))
    assert SECRET not in everything
    assert url.partition("@")[2].partition("?")[0] not in everything


def test_every_server_listens_on_loopback_alone(deployed):
    listening = set()
    for child in psutil.Process(os.getpid()).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            listening |= {s.laddr for s in child.net_connections() if s.status == "LISTEN"}
    assert len(listening) >= 3
    assert {address.ip for address in listening} == {"127.0.0.1"}


def test_too_few_people_with_room_fail_the_charge_with_no_retry(rest, folder, connect, postgres):
    clinic = renewing_clinic(folder / "few", cycles=1, min_people=1000)
    deliver(clinic, 1, range(20))
    database = connect(clinic).partition("?")[0]
    run = rest.trigger("few")
    assert run.end() == "failed"
    assert run.task("charge")["try_number"] == 1
    assert "too few people" in logs(folder, run, "charge")
    assert postgres.sql("SELECT stage FROM charges", database) == [("count",)]


def test_a_ledger_behind_its_witness_fails_each_task_with_no_retry(
    rest, folder, connect, monkeypatch
):
    clinic = Clinic(folder / "restored", people=10)
    monkeypatch.setenv("DPOPS_LEDGER", url := connect(clinic))
    restore = back_up(url, folder)
    assert clinic("amend", "--epsilon", "9", "--reason", "After the backup").status == 0
    restore()

    run = rest.trigger("restored")
    assert run.end() == "failed"
    for task in ("room", "drift", "charge"):
        assert (run.task(task)["state"], run.task(task)["try_number"]) == ("failed", 1)
        assert "dpops recover" in logs(folder, run, task)
    assert SECRET not in logs(folder)
