"""Retrain every month, for as long as the privacy budget lasts.

`DPOPS_PROJECT` names the project file. `DPOPS_PYTHON`, if set, is the interpreter that trains.
"""

import os
from datetime import timedelta

from airflow.sdk import DAG, CronTriggerTimetable

from dpops.airflow import RetrainingCycle

PROJECT = os.environ.get("DPOPS_PROJECT", "dpops.toml")

with DAG(
    "retraining",
    doc_md=__doc__,
    # With a start_date, unpausing would run the last month at once, and spend. So would a plain
    # "@monthly" in a month's first three days.
    schedule=CronTriggerTimetable("@monthly", timezone="UTC", run_immediately=timedelta(hours=1)),
    catchup=False,
    max_active_runs=1,
    tags=["dpops"],
):
    RetrainingCycle(PROJECT, python=os.environ.get("DPOPS_PYTHON"))
