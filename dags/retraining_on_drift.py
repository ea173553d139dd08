"""Check the new files every month, and retrain only if they have drifted.

The project file needs a `[drift] share`. A month with no new file spends nothing, and with no
model deployed the run trains the first.
"""

import os
from datetime import timedelta

from airflow.sdk import DAG, CronTriggerTimetable

from dpops.airflow import DriftOperator, RetrainingCycle

PROJECT = os.environ.get("DPOPS_PROJECT", "dpops.toml")
PYTHON = os.environ.get("DPOPS_PYTHON")

with DAG(
    "retraining_on_drift",
    doc_md=__doc__,
    # With a start_date, unpausing would run the last month at once, and spend. So would a plain
    # "@monthly" in a month's first three days.
    schedule=CronTriggerTimetable("@monthly", timezone="UTC", run_immediately=timedelta(hours=1)),
    catchup=False,
    max_active_runs=1,
    tags=["dpops"],
):
    drifted = DriftOperator(task_id="drift", project=PROJECT, python=PYTHON)
    drifted >> RetrainingCycle(PROJECT, python=PYTHON)
