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


def test_parsing_the_dags_loads_no_tensorflow_and_opens_no_ledger(in_python, tmp_path):
    environment = {**os.environ, "AIRFLOW_HOME": str(tmp_path), "DPOPS_PROJECT": "/absent.toml"}
    found = json.loads(in_python(PARSE.format(folder=str(ROOT / "dags")), env=environment))
    assert found["heavy"] == []
    assert found["catchup"] == {file.stem: False for file in (ROOT / "dags").glob("*.py")}


def test_dags_test_runs_a_cycle_in_the_workers_interpreter_and_fails_when_blocked(clinic, tmp_path):
    clinic.edit("cycles = 3", "cycles = 1")("init")
    airflow = LocalAirflow(tmp_path / "airflow", DPOPS_PROJECT=str(clinic.file))
    shutil.copy(ROOT / "dags/retraining.py", airflow.dags)
    airflow.migrate()

    first = airflow.command("dags", "test", "retraining")
    assert first.returncode == 0, first.stdout
    assert (clinic.used, clinic.versions) == (pytest.approx(1), ["1"])

    clinic.add_visits()
    second = airflow.command("dags", "test", "retraining")
    assert second.returncode != 0
    assert "cannot pay for this cycle" in second.stdout
    assert clinic.versions == ["1"]


def test_installing_the_provider_moved_no_package_of_an_existing_airflow(worker_python, in_python):
    pins = "(f'{d.name}=={d.version}' for d in importlib.metadata.distributions())"
    code = f"import importlib.metadata; print(*{pins})"
    after = {pin.lower().replace("_", "-") for pin in in_python(code, worker_python).split()}
    before = set((ROOT / "constraints/airflow.txt").read_text().split())
    assert before <= after
    assert any(pin.startswith("numpy==2.") for pin in before)
    assert not [pin for pin in after if pin.startswith(("tensorflow", "dp-accounting", "duckdb"))]
