import shutil
from pathlib import Path

import pytest

from scripts.local_airflow import LocalAirflow
from tests.support import Clinic


def test_the_dag_retrains_on_drift_and_not_on_stable_data(tmp_path):
    clinic = Clinic(tmp_path / "clinic", people=20_000)
    clinic.edit("[training]", "[drift]\nshare = 0.1\nchecks = 2\n[training]").ready(cycles=1)
    airflow = LocalAirflow(tmp_path / "airflow", DPOPS_PROJECT=str(clinic.file))
    shutil.copy(Path(__file__).parents[2] / "dags/retraining_on_drift.py", airflow.dags)
    airflow.migrate()

    for plan, versions, used in (("basic", ["1"], 0.35), ("full", ["1", "2"], 0.7)):
        file = clinic.add_visits(20_000)
        file.write_text(file.read_text().replace("basic", plan))
        ran = airflow.command("dags", "test", "retraining_on_drift")
        assert ran.returncode == 0, ran.stdout
        assert (clinic.versions, clinic.used) == (versions, pytest.approx(used, abs=0.01))
