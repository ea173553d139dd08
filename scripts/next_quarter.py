"""Deliver one more quarter of generated visits to the demo's projects."""

import os
from pathlib import Path

from airflow.sdk import DAG, Asset, task

with DAG("next_quarter", doc_md=__doc__, schedule=None, tags=["dpops", "demo"]):

    @task(outlets=[Asset("encounters")])
    def deliver() -> None:
        from dpops.demo.hospital_data import write_quarter

        for variable in ("DPOPS_PROJECT", "DPOPS_APPROVAL_PROJECT"):
            folder = Path(os.environ[variable]).parent
            write_quarter(folder, len(list(folder.glob("encounters/*.csv"))) + 1)

    deliver()
