import re
import shutil
import sys
from pathlib import Path

import pytest

from scripts.local_airflow import LocalAirflow

ROOT = Path(__file__).parents[2]


def test_airflow_runs_the_pipeline_in_the_interpreter_of_tfx(clinic, tmp_path):
    if not (python := ROOT / ".venv/bin/python").with_name("airflow").exists():
        pytest.skip("Airflow's environment is missing: `make test-tfx` builds it")
    variables = {"DPOPS_PROJECT": str(clinic.ready().file), "DPOPS_TFX_PYTHON": sys.executable}
    airflow = LocalAirflow(tmp_path / "airflow", str(python), **variables)
    shutil.copy(ROOT / "dags/retraining_tfx.py", airflow.dags)
    airflow.migrate()
    ran = airflow.command("dags", "test", "retraining_tfx")
    assert ran.returncode == 0, ran.stdout
    assert (clinic.used, clinic.versions) == (pytest.approx(1 / 3), ["1"])
    # TFX logs its artifacts at the level INFO, with the number and the size of the files.
    assert "deployed: " in ran.stdout
    assert not re.search(r"num_files|total_bytes|visits/1\.csv", ran.stdout)
