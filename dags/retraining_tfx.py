"""Run the project's TFX pipeline every month, for as long as the privacy budget lasts.

`DPOPS_PROJECT` names the project file. TFX cannot be installed beside Airflow 3, so
`DPOPS_TFX_PYTHON` names the interpreter that has `dpops[tfx]`.

The task fails if the budget or the gate blocks the cycle. It is skipped if the model waits for
approval: clear it once that is given.
"""

import os
from datetime import timedelta

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, CronTriggerTimetable

PROJECT = os.path.abspath(os.environ.get("DPOPS_PROJECT", "dpops.toml"))
AWAITING_APPROVAL = 4

with DAG(
    "retraining_tfx",
    doc_md=__doc__,
    # With a start_date, unpausing would run the last month at once, and spend. So would a plain
    # "@monthly" in a month's first three days.
    schedule=CronTriggerTimetable("@monthly", timezone="UTC", run_immediately=timedelta(hours=1)),
    catchup=False,
    max_active_runs=1,
    tags=["dpops"],
):
    BashOperator(
        task_id="pipeline",
        # -E and -P keep the worker's PYTHONPATH and folder out of TFX's environment.
        bash_command='exec "${DPOPS_TFX_PYTHON:?must name the Python that has dpops[tfx]}" '
        '-E -P -u -m dpops_tfx -p "$DPOPS_PROJECT"',
        env={
            "DPOPS_PROJECT": PROJECT,
            # The gate can then tell whoever started a cycle from those who approve it.
            "DPOPS_USER": '{{ dag_run.triggering_user_name or "Airflow\'s scheduler" }}',
        },
        append_env=True,
        skip_on_exit_code=AWAITING_APPROVAL,
    )
