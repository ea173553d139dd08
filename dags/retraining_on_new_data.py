"""Retrain whenever the `encounters` asset is updated.

Give that asset as an outlet to the task that delivers the data. With the budget exhausted, a run
waits a day for someone to plan smaller cycles, and then fails.
"""

import os
from datetime import timedelta

from airflow.sdk import DAG, Asset

from dpops.airflow import BudgetSensor, RetrainingCycle

PROJECT = os.environ.get("DPOPS_PROJECT", "dpops.toml")

with DAG(
    "retraining_on_new_data",
    doc_md=__doc__,
    schedule=[Asset("encounters")],
    catchup=False,
    max_active_runs=1,
    tags=["dpops"],
):
    room = BudgetSensor(task_id="wait_for_room", project=PROJECT, timeout=timedelta(days=1))
    room >> RetrainingCycle(PROJECT, python=os.environ.get("DPOPS_PYTHON"))
