"""An MLflow server of the tests' own, on 127.0.0.1, from the environment that has no dpops."""

import os
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from scripts.local_airflow import free_port
from tests.minio import answers

BIN = Path(__file__).parents[1] / ".venv-mlflow/bin"


def environment(**variables):
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return inherited | {
        "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        **variables,
    }


@contextmanager
def serving(folder, *command, **variables):
    """Run one of MLflow's servers, and give its address."""
    if not (BIN / "mlflow").exists():
        pytest.skip("MLflow's environment is missing: `make test-mlflow` builds it")
    port = free_port()
    options = ["--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    with (log := folder / f"mlflow-{port}.log").open("w") as file:
        process = subprocess.Popen(
            [BIN / "mlflow", *command, *options],
            cwd=folder,
            env=environment(**variables),
            stdout=file,
            stderr=file,
            start_new_session=True,
        )
    try:
        deadline = time.monotonic() + 300
        while not answers(f"http://127.0.0.1:{port}/health"):
            assert process.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}"
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def registry(folder):
    store = ("--backend-store-uri", f"sqlite:///{folder}/mlflow.db")
    return serving(folder, "server", *store, "--artifacts-destination", str(folder / "artifacts"))


def pyfunc_scores(server, address, file, folder, column="score"):
    """The scores of a CSV file's rows, from `mlflow.pyfunc` where dpops is not installed."""
    code = f"""
import importlib.util, mlflow.pyfunc, pandas
assert importlib.util.find_spec("dpops") is None
print(*mlflow.pyfunc.load_model({address!r}).predict(pandas.read_csv({str(file)!r}))[{column!r}])
"""
    variables = environment(MLFLOW_TRACKING_URI=server)
    done = subprocess.run(
        [BIN / "python", "-c", code], cwd=folder, env=variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return [float(score) for score in done.stdout.splitlines()[-1].split()]
