"""A cycle's stages on two Celery workers, with a PostgreSQL ledger and no folder in common."""

import json
import os
import re
import secrets
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress

import psutil
import pytest

from tests.airflow.cluster import cluster
from tests.airflow.server import Rest, Run, eventually
from tests.ledger.admin import back_up
from tests.mlflow_server import pyfunc_scores, registry
from tests.postgres import program
from tests.renewing import deliver, renewing_clinic
from tests.stack import deploying, into_bucket, into_table, scores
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
from dpops.airflow import BudgetSensor, ChargeOperator, DriftOperator, RetrainingCycle, data_asset

def where(context):
    print("Folders:", os.path.expanduser("~"), tempfile.gettempdir())

def dag(name, **options):
    options |= {{"is_paused_upon_creation": False, "default_args": {{"pre_execute": where}}}}
    return DAG(name, **options)

for name in {sources}:
    project = os.path.join(os.path.dirname(__file__), name)
    with dag(name, schedule=[data_asset(project)]) as spread:
        RetrainingCycle(
            project, conn_id="ledger", python="{python}",
            data_conn_id=name, deploy_conn_id="bucket", mlflow_conn_id="registry",
        )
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
KEY, TOKEN = secrets.token_hex(32), secrets.token_hex(8)
SOURCES = ("table", "bucket")
GRANTS = ("SELECT, INSERT, UPDATE ON ALL TABLES", "USAGE ON ALL SEQUENCES")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("celery")


@pytest.fixture(scope="module")
def mlflow(tmp_path_factory):
    with registry(tmp_path_factory.mktemp("mlflow")) as url:
        yield url


@pytest.fixture(scope="module")
def new_ledger(postgres):
    """Makes projects' ledger as its owner. Gives its address, and a mere writer's connection."""
    postgres.sql(f"CREATE ROLE worker LOGIN PASSWORD '{PASSWORD}'")

    def make(*clinics):
        database, witness = postgres.new_database(), postgres.new_database()
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("DPOPS_LEDGER", url := f"{database}?witness={witness}")
            patch.setenv("DPOPS_KEY", KEY)
            for clinic in clinics:
                clinic.ready()
        for grant in GRANTS:
            postgres.sql(f"GRANT {grant} IN SCHEMA public TO worker", database)
        postgres.sql("GRANT SELECT, INSERT ON dpops_witness TO worker", witness)
        extra = {
            "ledger": url.replace(f"dpops:{postgres.password}@", ""),
            "witness_conn_id": "table",
            "key_conn_id": "key",
        }
        return url, {"conn_type": "dpops", "login": "worker", "password": PASSWORD, "extra": extra}

    return make


@pytest.fixture(scope="module")
def projects(folder, postgres, minio_server, mlflow, new_ledger):
    """A project for each source, whose files are put beside the DAGs. The table's budget renews."""
    table = renewing_clinic(folder / "table", cycles=1, min_people=1000)
    deliver(table, 1, range(4000))
    postgres.sql("GRANT SELECT ON visits TO worker", into_table(table, postgres))
    into_bucket(bucket := Clinic(folder / "bucket"), minio_server)
    clinics, models = {"table": table, "bucket": bucket}, minio_server.new_bucket()
    for name, clinic in clinics.items():
        clinic.with_learner("boosted").edit('"clinic"', f'"{name}"').edit('"patients"', f'"{name}"')
        deploying(clinic, f'path = "{models}"', f'mlflow = "{mlflow}"')
        clinic.set_gate("max_attack_auc = 0.6", "approvals = 1", 'approvers = ["officer"]')
    url, connection = new_ledger(*clinics.values())
    for name, clinic in clinics.items():
        only_settings = shutil.ignore_patterns("visits")
        shutil.copytree(clinic.folder, folder / "dags" / name, ignore=only_settings)
    return clinics, url, connection


@pytest.fixture(scope="module")
def rest(folder, worker_python, projects, minio_server):
    dags = DAGS.format(folder=folder, python=sys.executable, queues=QUEUES, sources=SOURCES)
    (folder / "dags/cases.py").write_text(dags)
    with cluster(folder, worker_python, folder / "dags", ["north", "south"]) as airflow:
        rest = Rest(airflow)
        add_connection(rest, "ledger", **projects[2])
        add_connection(rest, "key", conn_type="generic", password=KEY)
        add_connection(rest, "registry", conn_type="http", host="127.0.0.1", password=TOKEN)
        add_connection(rest, "table", conn_type="postgres", login="worker", password=PASSWORD)
        keys = {"login": minio_server.user, "password": minio_server.password}
        endpoint = {"endpoint_url": minio_server.url}
        add_connection(rest, "bucket", conn_type="aws", **keys, extra=endpoint)
        yield rest


def add_connection(rest, name, extra=None, **fields):
    rest(
        "POST",
        "/connections",
        json={"connection_id": name, "extra": json.dumps(extra or {}), **fields},
    )


@pytest.fixture(scope="module")
def connect(rest, new_ledger):
    def make(clinic):
        url, connection = new_ledger(clinic)
        add_connection(rest, clinic.folder.name, **connection)
        return url

    return make


@pytest.fixture(scope="module")
def runs(rest, folder):
    """A run for each source, which an event of its data's asset starts and an officer approves."""

    def started_by_its_asset(name):
        (asset,) = eventually(
            lambda: [
                asset
                for asset in rest("GET", "/assets")["assets"]
                if name in [dag["dag_id"] for dag in asset["scheduled_dags"]]
            ]
        )
        rest("POST", "/assets/events", json={"asset_id": asset["id"]})
        (run,) = eventually(lambda: rest("GET", f"/dags/{name}/dagRuns")["dag_runs"])
        return Run(rest, name, run["dag_run_id"]), asset["uri"]

    started = {name: started_by_its_asset(name) for name in SOURCES}
    for run, _ in started.values():
        run.answer("officer", "Approve")
    for run, _ in started.values():
        assert run.end() == "success", logs(folder)
    return started


def logs(folder, run=None, task=None):
    """Every log under the folder, or one task's. No log server runs, so they are read as files."""
    files = f"dag_id={run.dag}/run_id={run.id}/task_id={task}/*.log" if run else "*.log"
    return "\n".join(file.read_text() for file in folder.rglob(files))


@pytest.mark.parametrize("source", SOURCES)
def test_stages_on_two_workers_make_one_cycle_that_lands_in_the_bucket_and_in_mlflow(
    runs, projects, folder, postgres, minio, mlflow, monkeypatch, source
):
    (run, asset), (clinics, url, _) = runs[source], projects
    assert re.fullmatch(r"postgres://127.0.0.1:\d+/\w+/public/visits|s3://[\w-]+/visits", asset)
    for stage, queue in QUEUES.items():
        home = folder / queue
        assert f"Folders: {home} {home}/tmp" in logs(home, run, f"cycle.{stage}")
        assert run.task(f"cycle.{stage}")["try_number"] == 1
        kinds = {".witness", ".key", ".csv", ".parquet", ".npz"}
        assert not [file for file in home.rglob("*") if file.suffix in kinds]

    paid = f"""SELECT stage FROM charges JOIN cycles ON cycles.id = cycle_id
        WHERE project = '{source}' ORDER BY charges.id"""
    assert postgres.sql(paid, url.partition("?")[0]) == [("train",), ("measure",)]
    monkeypatch.setenv("DPOPS_LEDGER", url)
    clinic = clinics[source]
    verified = clinic("verify")
    assert verified.status == 0, verified.text
    serving, registered = clinic("status", "--json").json["serving"], f"models:/{source}@champion"
    assert (serving["path"].startswith("s3://"), serving["fault"]) == (True, None)
    assert clinic("gate", serving["path"]).status == clinic("gate", registered).status == 0
    file = next(clinic.folder.glob("visits/*"))
    found = pyfunc_scores(mlflow, registered, file, folder)
    assert found == pytest.approx(scores(clinic("predict", file)))


def test_no_credential_is_in_a_log_in_xcom_or_in_the_ledger(runs, rest, projects, folder, minio):
    database, witness = projects[1].split("?witness=")
    dumps = [subprocess.check_output([program("pg_dump"), url]) for url in (database, witness)]
    with closing(sqlite3.connect(rest.airflow.home / "airflow.db")) as metadata:
        xcom = str(metadata.execute("SELECT value FROM xcom").fetchall())
        rendered = str(metadata.execute("SELECT * FROM rendered_task_instance_fields").fetchall())
    logged = logs(folder)
    assert "Stage: train" in logged
    assert "digest" in xcom
    everything = "".join([logged, xcom, rendered, *(dump.decode() for dump in dumps)])
    for secret in (SECRET, KEY, TOKEN, minio.password):
        assert secret not in everything
        assert secret.encode().hex() not in everything
    assert database.partition("@")[2] not in logged


def test_every_server_listens_on_loopback_alone(runs):
    listening = set()
    for child in psutil.Process(os.getpid()).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            listening |= {s.laddr for s in child.net_connections() if s.status == "LISTEN"}
    assert len(listening) >= 3
    assert {address.ip for address in listening} - {"::1"} == {"127.0.0.1"}  # MinIO takes both.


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
