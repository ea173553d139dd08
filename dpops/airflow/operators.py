"""One operator for each stage. They only call the core, whose state is in the ledger."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, ClassVar

from airflow.sdk import Asset, BaseOperator, Context
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from dpops.airflow.hook import ledger_url
from dpops.airflow.interpreter import Interpreter
from dpops.airflow.links import ApprovalLink, DeploymentsLink
from dpops.airflow.run import RETRIES, Run, no_retry_on_refusal
from dpops.errors import LedgerUnavailable

if TYPE_CHECKING:
    from dpops.cycle.context import Stage


class _StageOperator(BaseOperator):
    """Runs in the worker's interpreter or, given `python`, in that one.

    The task's return value is the stage's result, as `dpops stage --json` prints it.
    """

    stage: ClassVar["Stage"]
    template_fields: Sequence[str] = ("project", "conn_id", "python")

    def __init__(
        self,
        *,
        project: str | os.PathLike[str],
        conn_id: str | None = None,
        python: str | os.PathLike[str] | None = None,
        retries: int = RETRIES,
        **kwargs: Any,
    ) -> None:
        super().__init__(retries=retries, **kwargs)
        self.project = os.fspath(project)
        self.conn_id = conn_id
        self.python = os.fspath(python) if python else None
        self._interpreter: Interpreter | None = None
        self._killed = False

    def execute(self, context: Context) -> dict[str, Any]:
        run = Run.from_context(context)
        if run.rehearse and self.stage != "check":
            raise AirflowSkipException(
                "This run is a rehearsal, all of which is in its check task."
            )
        with no_retry_on_refusal():
            ledger = None if run.rehearse else ledger_url(self.conn_id)
            request = {
                "stage": self.stage,
                "project": self.project,
                "ledger": ledger,
                **asdict(run),
            }
            result = self._perform(request)
        if "error" in result:
            raise (LedgerUnavailable if result["retry"] else AirflowFailException)(result["error"])
        for line in (*result["reasons"], *result["notes"]):
            self.log.info("%s", line)
        outcome = result["outcome"]
        if outcome == "unchanged":
            raise AirflowSkipException("Nothing has changed since the last cycle.")
        if outcome == "blocked" or (outcome == "awaiting_approval" and self.stage != "gate"):
            raise AirflowFailException(f"Blocked: {' '.join(result['reasons'])}")
        return result

    def _perform(self, request: dict[str, Any]) -> dict[str, Any]:
        if self.python:
            self._interpreter = Interpreter(self.python)
            return self._interpreter.run_request(request, self._log)
        from dpops.operations.subprocess_entry import StageRequest, run_request

        return run_request(StageRequest(**request), self._log)

    def _log(self, line: str) -> None:
        self.log.info("%s", line)
        if self._killed:
            raise RuntimeError("The task was told to stop.")

    def on_kill(self) -> None:
        self._killed = True
        if self._interpreter:
            self._interpreter.kill()


class CheckOperator(_StageOperator):
    """Checks the budget, the files and the model, for free. In a rehearsal, runs every stage."""

    stage = "check"


class ChargeOperator(_StageOperator):
    """Pays for the cycle, or resumes one that is paid for and unfinished."""

    stage = "charge"


class TrainOperator(_StageOperator):
    """Trains with DP-SGD and stores the model in the ledger."""

    stage = "train"


class MeasureOperator(_StageOperator):
    """Measures and audits the model."""

    stage = "measure"


class GateOperator(_StageOperator):
    """Fails if the gate blocks the model. One that only waits for approval goes on."""

    stage = "gate"
    operator_extra_links = (ApprovalLink(),)


class DeployOperator(_StageOperator):
    """Asks the gate again, publishes, and emits `asset` with the model's version and digest."""

    stage = "deploy"
    operator_extra_links = (DeploymentsLink(),)

    def __init__(self, *, asset: Asset | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.asset = asset or Asset(f"{self.dag_id}.{self.task_id}")
        self.outlets = [self.asset, *self.outlets]

    def execute(self, context: Context) -> dict[str, Any]:
        result = super().execute(context)
        if not result["model"]["serving"]:
            raise AirflowSkipException("This model went out before, and another has replaced it.")
        context["outlet_events"][self.asset].extra = result["model"]
        return result
