import json
import os
import shutil
from pathlib import Path

import pytest

from scripts.local_airflow import LocalAirflow

ROOT = Path(__file__).parents[2]
PARSE = """
import json, runpy, sys, pathlib
from airflow.sdk import DAG
dags, init = [], DAG.__enter__
DAG.__enter__ = lambda dag: dags.append(dag) or init(dag)
opened = []
sys.addaudithook(lambda event, args: event == "sqlite3.connect" and opened.append(args))
for file in pathlib.Path({folder!r}).glob("*.py"):
    runpy.run_path(str(file))
heavy = [m for m in ("tensorflow", "tfx", "duckdb", "dpops.ledger") if m in sys.modules]
print(json.dumps({{"catchup": {{d.dag_id: d.catchup for d in dags}}, "heavy": heavy + opened}}))
"""
FIRST_RUNS = """
import json, pendulum
from unittest import mock
from airflow.dag_processing.dagbag import DagBag
from airflow.serialization.serialized_objects import DagSerialization as stored
dags = [stored.from_dict(stored.to_dict(dag)) for dag in DagBag({folder!r}).dags.values()]
first = []
for day in (2, 20):
    now = pendulum.datetime(2031, 3, day)
    with mock.patch("airflow.timetables.trigger.utcnow", return_value=now):
        runs = [dag.next_dagrun_info(last_automated_run_info=None) for dag in dags]
    first += [str(run.run_after.date()) for run in runs if run]
print(json.dumps(first))
"""
TIMEOUTS = """
import json
from datetime import timedelta
from airflow.sdk import DAG
from dpops.airflow import PolicyApprovalOperator, RetrainingCycle
with DAG("timed", default_args={"execution_timeout": timedelta(hours=2)}) as dag:
    RetrainingCycle("dpops.toml")
    RetrainingCycle("dpops.toml", group_id="week", approval={"response_timeout": timedelta(days=7)})
    PolicyApprovalOperator(task_id="policy", project="dpops.toml")
tasks = map(dag.get_task, ("cycle.approve", "week.approve", "policy"))
print(json.dumps([[str(task.response_timeout), str(task.execution_timeout)] for task in tasks]))
"""


def test_parsing_the_dags_loads_no_tensorflow_and_opens_no_ledger(in_python, tmp_path):
    environment = {**os.environ, "AIRFLOW_HOME": str(tmp_path), "DPOPS_PROJECT": "/absent.toml"}
    found = json.loads(in_python(PARSE.format(folder=str(ROOT / "dags")), env=environment))
    assert found["heavy"] == []
    assert found["catchup"] == {file.stem: False for file in (ROOT / "dags").glob("*.py")}


def test_no_dag_runs_for_a_period_that_began_before_it_was_unpaused(in_python, tmp_path):
    environment = {**os.environ, "AIRFLOW_HOME": str(tmp_path)}
    first = json.loads(in_python(FIRST_RUNS.format(folder=str(ROOT / "dags")), env=environment))
    assert first == ["2031-04-01"] * 10


def test_a_timeout_in_default_args_is_not_the_approvers_deadline(in_python, tmp_path):
    found = json.loads(in_python(TIMEOUTS, env={**os.environ, "AIRFLOW_HOME": str(tmp_path)}))
    assert found == [["None", "2:00:00"], ["7 days, 0:00:00", "2:00:00"], ["None", "2:00:00"]]


def test_dags_test_runs_a_cycle_in_the_workers_interpreter_and_fails_when_blocked(clinic, tmp_path):
    clinic.edit("cycles = 3", "cycles = 1").edit("[label]", "probe = true\n[label]")("init")
    file = clinic.folder / "visits/1.csv"
    good = file.read_text()
    file.write_text("\n".join(good.splitlines()[:12]))
    airflow = LocalAirflow(tmp_path / "airflow", DPOPS_PROJECT=str(clinic.file))
    shutil.copy(ROOT / "dags/retraining.py", airflow.dags)
    airflow.migrate()

    refused = airflow.command("dags", "test", "retraining")
    assert (refused.returncode != 0, "the probe refused" in refused.stdout) == (True, True)
    assert clinic.used == pytest.approx(0.02)

    file.write_text(good)
    first = airflow.command("dags", "test", "retraining", "--conf", '{"override_probe": true}')
    assert "probe overridden" in clinic("history").out
    assert first.returncode == 0, first.stdout
    assert (clinic.used, clinic.versions) == (pytest.approx(1), ["1"])

    clinic.add_visits()
    second = airflow.command("dags", "test", "retraining")
    assert second.returncode != 0
    assert "cannot pay for this cycle" in second.stdout
    assert clinic.versions == ["1"]


def test_the_same_dag_deploys_a_synthetic_table(clinic, tmp_path):
    clinic.with_learner("marginals").ready()
    airflow = LocalAirflow(tmp_path / "airflow", DPOPS_PROJECT=str(clinic.file))
    shutil.copy(ROOT / "dags/retraining.py", airflow.dags)
    airflow.migrate()
    ran = airflow.command("dags", "test", "retraining")
    assert ran.returncode == 0, ran.stdout
    assert (clinic.serving / "1/dpops-rows.csv").is_file()


def test_installing_the_provider_moved_no_package_of_an_existing_airflow(worker_python, in_python):
    pins = "(f'{d.name}=={d.version}' for d in importlib.metadata.distributions())"
    code = f"import importlib.metadata; print(*{pins})"
    after = {pin.lower().replace("_", "-") for pin in in_python(code, worker_python).split()}
    before = set((ROOT / "constraints/airflow.txt").read_text().split())
    assert before <= after
    assert any(pin.startswith("numpy==2.") for pin in before)
    assert not [pin for pin in after if pin.startswith(("tensorflow", "dp-accounting", "duckdb"))]
