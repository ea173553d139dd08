"""The task that lets a cycle run only when the data has drifted."""

from dataclasses import asdict
from typing import Any

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from dpops.airflow.hook import ledger_url
from dpops.airflow.operators import _StageOperator
from dpops.airflow.run import Run, no_retry_on_refusal
from dpops.errors import LedgerUnavailable

_SKIPS = {
    "unchanged": "There is no new file to check.",
    "stable": "The new files have not drifted.",
    "too_little_data": "The new files hold too few people to tell whether they have drifted.",
}


class DriftOperator(_StageOperator):
    """Checks the project's new files, and skips unless they have drifted or nothing is deployed.

    The task's return value is what `dpops drift --json` prints.
    """

    def execute(self, context: Context) -> dict[str, Any]:
        run = Run.from_context(context)
        if run.rehearse or run.again:
            self.log.info("This run was asked to rehearse or to train, so no check is spent.")
            return {"outcome": "not_checked"}
        with no_retry_on_refusal():
            request = {
                "stage": "drift",
                "project": self.project,
                "ledger": ledger_url(self.conn_id),
            }
            result = self._perform(request | asdict(run))
        if "error" in result:
            raise (LedgerUnavailable if result["retry"] else AirflowFailException)(result["error"])
        for shift in result.get("shifts", ()):
            self.log.info(
                "%s: %s, %.3f", shift["name"], shift["outcome"], shift["distance"]["value"]
            )
        if reason := _SKIPS.get(result["outcome"]):
            raise AirflowSkipException(reason)
        return result
