"""Retrain every month, for as long as the privacy budget lasts.

`DPOPS_PROJECT` names the project file. `DPOPS_PYTHON`, if set, is the interpreter that trains.
"""

import os

from airflow.sdk import DAG

from dpops.airflow import RetrainingCycle

PROJECT = os.environ.get("DPOPS_PROJECT", "dpops.toml")

with DAG(
    "retraining",
    doc_md=__doc__,
    schedule="@monthly",
    # With a start_date, unpausing would run the last month at once, and spend.
    catchup=False,
    max_active_runs=1,
    tags=["dpops"],
):
    RetrainingCycle(PROJECT, python=os.environ.get("DPOPS_PYTHON"))
