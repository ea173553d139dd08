"""Retrain every month, and deploy once a privacy officer has signed the model off.

`DPOPS_APPROVAL_PROJECT` names a project file whose `[gate]` sets `approvals`. The ledger enforces
that policy; the DAG only collects the answers.
"""

import os
from datetime import timedelta

from airflow.sdk import DAG, CronTriggerTimetable

from dpops.airflow import PolicyApprovalOperator, RetrainingCycle

PROJECT = os.environ.get("DPOPS_APPROVAL_PROJECT") or os.environ.get("DPOPS_PROJECT", "dpops.toml")

with DAG(
    "retraining_with_approval",
    doc_md=__doc__,
    # With a start_date, unpausing would run the last month at once, and spend. So would a plain
    # "@monthly" in a month's first three days.
    schedule=CronTriggerTimetable("@monthly", timezone="UTC", run_immediately=timedelta(hours=1)),
    catchup=False,
    max_active_runs=1,
    tags=["dpops"],
):
    patience = {"response_timeout": timedelta(days=7)}
    # Passes at once unless someone has loosened [gate] since the last run.
    policy = PolicyApprovalOperator(task_id="approve_policy", project=PROJECT, **patience)
    policy >> RetrainingCycle(PROJECT, python=os.environ.get("DPOPS_PYTHON"), approval=patience)
