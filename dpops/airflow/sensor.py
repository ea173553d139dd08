"""A sensor that waits until a cycle fits in the budget, without occupying a worker."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Sequence
from datetime import timedelta
from typing import Any

from airflow.sdk import BaseSensorOperator, Context
from airflow.sdk.exceptions import AirflowFailException
from airflow.triggers.base import BaseTrigger, TriggerEvent
from asgiref.sync import sync_to_async

from dpops.airflow.hook import load_project
from dpops.airflow.run import Run, no_retry_on_refusal
from dpops.errors import DpopsError, LedgerError


def _has_room(file: str, conn_id: str | None) -> bool:
    """Return whether a new cycle fits in the budget, or a paid cycle is unfinished."""
    from dpops.cycle.lookup import is_unfinished
    from dpops.ledger import budgets, cycles
    from dpops.project import lock

    project = load_project(file, conn_id)
    with lock.open_ledger(project).read() as session:
        # Raising a limit changes both the ledger and the file, so they may briefly differ.
        known = lock.registered(session, project.name)
        if known and known.budget.epsilon != project.settings.budget.epsilon:
            logging.getLogger(__name__).warning(
                "Waiting until [budget] epsilon and the ledger's limit, %g, agree.",
                known.budget.epsilon,
            )
            return False
        if budgets.status(lock.load_budget(session, project), project.cycle_share).cycles_left:
            return True
        last = cycles.last(session, project.name)
        return last is not None and is_unfinished(session, project, last)


class BudgetTrigger(BaseTrigger):
    """Polls the ledger from the triggerer on behalf of `BudgetSensor`.

    It holds the connection's id and not its secrets, because Airflow stores a trigger's fields.
    """

    def __init__(self, project: str, conn_id: str | None, interval: float) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.project, self.conn_id, self.interval = project, conn_id, interval

    def serialize(self) -> tuple[str, dict[str, Any]]:
        fields = {"project": self.project, "conn_id": self.conn_id, "interval": self.interval}
        return "dpops.airflow.sensor.BudgetTrigger", fields

    async def run(self) -> AsyncIterator[TriggerEvent]:
        while True:
            try:
                if await sync_to_async(_has_room)(self.project, self.conn_id):
                    yield TriggerEvent({})
                    return
            except LedgerError as error:
                self.log.warning("%s", error)
            except DpopsError as error:
                yield TriggerEvent({"error": str(error)})
                return
            await asyncio.sleep(self.interval)


class BudgetSensor(BaseSensorOperator):
    """Waits until the project's next cycle fits in its budget.

    A budget does not refill with time. A cycle fits again when `dpops amend` raises the limit and
    the project file is updated to match, or when a larger `[budget] cycles` makes cycles cheaper.

    If the budget renews, the sensor checks only that a new person could pay for a cycle. Counting
    people costs budget, so that is left to the cycle.

    Args:
        project: The path of the project file.
        conn_id: A `dpops` connection. By default, the project file or DPOPS_LEDGER names the
            ledger.
        deferrable: Whether to wait in the triggerer instead of on a worker.
        **kwargs: Passed to `BaseSensorOperator`, such as `poke_interval` and `timeout`.

    Raises:
        AirflowFailException: At run time, if the project file is invalid. If the ledger cannot be
            read, the sensor logs that and keeps waiting.
    """

    template_fields: Sequence[str] = ("project", "conn_id")

    def __init__(
        self,
        *,
        project: str | os.PathLike[str],
        conn_id: str | None = None,
        deferrable: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.project = os.fspath(project)
        self.conn_id = conn_id
        self.deferrable = deferrable

    def poke(self, context: Context) -> bool:
        try:
            with no_retry_on_refusal():
                return Run.from_context(context).rehearse or _has_room(self.project, self.conn_id)
        except LedgerError as error:
            self.log.warning("%s", error)
            return False

    def execute(self, context: Context) -> None:
        if not self.deferrable:
            super().execute(context)
        elif not self.poke(context):
            self.defer(
                trigger=BudgetTrigger(self.project, self.conn_id, self.poke_interval),
                method_name="execute_complete",
                timeout=timedelta(seconds=self.timeout),
            )

    def execute_complete(self, context: Context, event: dict[str, Any]) -> None:
        if "error" in event:
            raise AirflowFailException(event["error"])
