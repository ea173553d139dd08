"""Reading the answer that Airflow holds for a task's form.

Airflow keeps a form and its answer through retries and clears, but hands the answer to the task
only once, and erases it when the task asks again. Only the triggerer may read it in between.
"""

import asyncio
from collections.abc import AsyncIterator
from http import HTTPStatus
from typing import Any
from uuid import UUID

from airflow.sdk.exceptions import AirflowRuntimeError
from airflow.sdk.execution_time.hitl import get_hitl_detail_content_detail
from airflow.triggers.base import BaseTrigger, TriggerEvent
from asgiref.sync import sync_to_async


class StoredAnswerTrigger(BaseTrigger):
    """Fires after `pause` seconds with the form's stored answer, in Airflow's event format.

    If there is no answer, the event has only `has_form`, which says whether the form exists.
    """

    def __init__(self, task_instance_id: str, pause: float) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.task_instance_id, self.pause = task_instance_id, pause

    def serialize(self) -> tuple[str, dict[str, Any]]:
        fields = {"task_instance_id": self.task_instance_id, "pause": self.pause}
        return "dpops.airflow.stored_answer.StoredAnswerTrigger", fields

    async def run(self) -> AsyncIterator[TriggerEvent]:
        while True:
            await asyncio.sleep(self.pause)
            try:
                event = await sync_to_async(self._read)()
            except AirflowRuntimeError as error:
                if (error.error.detail or {}).get("status_code") != HTTPStatus.NOT_FOUND:
                    self.log.warning("Cannot read the form's answer just now: %s", error)
                    continue
                event = {"has_form": False}
            yield TriggerEvent(event)
            return

    def _read(self) -> dict[str, Any]:
        stored = get_hitl_detail_content_detail(UUID(self.task_instance_id))
        if not stored.response_received:
            return {"has_form": True}
        user = stored.responded_by_user
        return {
            "chosen_options": stored.chosen_options,
            "params_input": stored.params_input,
            "responded_at": stored.responded_at,
            "responded_by_user": user and {"id": user.id, "name": user.name},
        }
