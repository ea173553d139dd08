import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def worker_python():
    """An Airflow with NumPy 2 and no TensorFlow, into which dpops[airflow,postgres] was put."""
    python = ROOT / ".venv-worker/bin/python"
    if not python.exists():
        pytest.skip("the worker's environment is missing: `make test-airflow` builds it")
    return python


@pytest.fixture
def in_python():
    def run(code, python=sys.executable, **options):
        done = subprocess.run([python, "-c", code], capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip().splitlines()[-1]

    return run
