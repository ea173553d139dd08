"""Airflow on the Celery executor, with Redis and a worker for each queue, all on 127.0.0.1."""

import shutil
import socket
import subprocess
from contextlib import contextmanager

import pytest

from scripts.local_airflow import LocalAirflow, free_port, stopped_afterwards
from tests.airflow.server import eventually


@contextmanager
def cluster(folder, python, dags, queues):
    """A worker's home is `folder/QUEUE`. It has its own copy of the DAGs' folder.

    `dags` is a folder of DAGs and their projects.
    """
    if not shutil.which("redis-server"):
        pytest.skip("Redis is not installed")
    port = free_port()
    airflow = LocalAirflow(
        folder / "airflow",
        str(python),
        AIRFLOW__CORE__EXECUTOR="CeleryExecutor",
        AIRFLOW__CORE__DAGS_FOLDER=str(folder / "airflow/dags"),
        AIRFLOW__CELERY__BROKER_URL=f"redis://127.0.0.1:{port}/0",
        AIRFLOW__CELERY__RESULT_BACKEND=f"redis://127.0.0.1:{port}/1",
        AIRFLOW__CELERY__SYNC_PARALLELISM="1",
        # The default of a second is too short for a busy machine.
        AIRFLOW__CELERY__OPERATION_TIMEOUT="60",
        AIRFLOW__OPERATORS__DEFAULT_QUEUE=queues[0],
        AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME="0.3",
    )
    shutil.copytree(dags, airflow.dags, dirs_exist_ok=True)
    with stopped_afterwards([_redis(folder, port)]):
        eventually(lambda: _answers(port), 30)
        with airflow.running(), stopped_afterwards([]) as workers:
            for queue in queues:
                workers.append(_worker(airflow, folder / queue, queue))
            yield airflow


def _redis(folder, port):
    options = ["--bind", "127.0.0.1", "--port", str(port), "--save", "", "--logfile", "redis.log"]
    return subprocess.Popen(["redis-server", *options], cwd=folder, start_new_session=True)


def _answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _worker(airflow, home, queue):
    (home / "tmp").mkdir(parents=True)
    shutil.copytree(airflow.dags, home / "dags")
    return airflow.start(
        *("celery", "worker", "--skip-serve-logs", "--concurrency", "1"),
        *("--queues", queue, "--celery-hostname", queue, "--without-mingle", "--without-gossip"),
        HOME=str(home),
        AIRFLOW_HOME=str(home),
        AIRFLOW__CORE__DAGS_FOLDER=str(home / "dags"),
        TMPDIR=str(home / "tmp"),
        XDG_STATE_HOME=str(home / "state"),
    )
