"""Retrain every month across sites that keep their rows.

`DPOPS_PROJECT` names the coordinator's project file. `DPOPS_PYTHON` is an interpreter with
dpops[sites], which does not fit beside Airflow. The sites must be able to reach the worker.
"""

import os
from datetime import timedelta

from airflow.sdk import DAG, CronTriggerTimetable

from dpops.airflow import RetrainingCycle

PROJECT = os.environ.get("DPOPS_PROJECT", "dpops.toml")

with DAG(
    "retraining_across_sites",
    doc_md=__doc__,
    schedule=CronTriggerTimetable("@monthly", timezone="UTC", run_immediately=timedelta(hours=1)),
    catchup=False,
    max_active_runs=1,
    # A site that is away may be back within hours, and a retry goes on from the last sum.
    default_args={"retries": 6, "retry_delay": timedelta(hours=1)},
    tags=["dpops"],
):
    RetrainingCycle(PROJECT, python=os.environ.get("DPOPS_PYTHON"))
