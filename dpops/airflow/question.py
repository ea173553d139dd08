"""The base class of the approval tasks, which copies each answer from Airflow's form to the ledger.

Asking again erases the form's answer, so the task asks again only after the ledger has recorded or
refused that answer. A retried or cleared task first looks for an answer left by an earlier try.
"""

import os
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Literal, NoReturn

from airflow.providers.standard.operators.hitl import HITLOperator
from airflow.providers.standard.triggers.hitl import HITLTrigger
from airflow.sdk import Context, Param, exceptions
from airflow.sdk.exceptions import AirflowFailException, TaskDeferred
from airflow.sdk.execution_time.hitl import upsert_hitl_detail

from dpops.airflow.hook import load_project
from dpops.airflow.links import PAGES, ui_url
from dpops.airflow.run import RETRIES, Run, no_retry_on_refusal
from dpops.airflow.stored_answer import StoredAnswerTrigger
from dpops.errors import Blocked, RolledBack

if TYPE_CHECKING:
    from dpops.airflow.approval_message import ApprovalMessage
    from dpops.operations.approvals import Decision
    from dpops.project.project import Project

APPROVE, REJECT = "Approve", "Reject"
# Airflow retries a task that resumes before the scheduler has seen it pause.
_SHORTEST_PAUSE = 5.0
_LONGEST_PAUSE = 60.0
# Maps each person to the time of the latest change of terms that they have been shown. Anyone not
# listed has seen only the form, whose time is stored under the key _FORM.
Informed = dict[str, datetime]
_FORM = ""
# A form of unknown age is assumed to show none of the changes since the model was trained.
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Question(HITLOperator):
    """A task that keeps asking until the ledger has enough approvals or someone rejects."""

    template_fields: Sequence[str] = ("project", "conn_id")

    def __init__(
        self,
        *,
        project: str | os.PathLike[str],
        conn_id: str | None = None,
        retries: int = RETRIES,
        **kwargs: Any,
    ) -> None:
        if kwargs.get("defaults"):
            raise ValueError("An approval has no default: only a person can give one.")
        kwargs["params"] = {"reason": Param("", type="string", title="Reason, for the record")}
        # HITLOperator treats execution_timeout as the deadline for an answer. A value from
        # default_args is meant to limit running time, so hide it from HITLOperator and restore it.
        inherits_timeout = "execution_timeout" not in kwargs
        kwargs.setdefault("execution_timeout", None)
        super().__init__(subject="", options=[APPROVE, REJECT], retries=retries, **kwargs)
        if inherits_timeout:
            self.execution_timeout = kwargs["default_args"].get("execution_timeout")
        self.project = os.fspath(project)
        self.conn_id = conn_id

    def _needs_approval(self, project: "Project", run: Run) -> bool:
        """Return whether approval is needed, in which case an earlier try may have asked."""
        raise NotImplementedError

    def _message(self, project: "Project", run: Run) -> "ApprovalMessage | None":
        """Return the message to show, or None if no more approvals are needed."""
        raise NotImplementedError

    def _record(self, project: "Project", run: Run, decision: "Decision", option: str) -> None:
        """Record a decision in the ledger. `option` is the text of the button chosen."""
        raise NotImplementedError

    def execute(self, context: Context) -> None:
        if Run.from_context(context).rehearse:
            return  # Skipping would also skip the rehearsing task, if that is downstream.
        if context["ti"].try_number > 1 and self._may_have_asked(context):
            self._fetch_answer(context, _SHORTEST_PAUSE, {})
        self._ask(context, "absent", {})

    def execute_complete(
        self, context: Context, event: dict[str, Any], informed: Informed | None = None
    ) -> None:
        """Resume after an answer, a timeout or an event from `StoredAnswerTrigger`."""
        informed = informed or {}
        if "has_form" in event:
            self._ask(context, "open" if event["has_form"] else "absent", informed)
        elif event.get("error_type") == "validation":
            # Airflow 3.2 withholds an answer whose reason is not text.
            self._fetch_answer(context, _SHORTEST_PAUSE, informed)
        elif "error" in event or not event.get("responded_by_user"):
            raise AirflowFailException(
                "Nobody answered in time. The next run asks again, for free."
            )
        else:
            self._handle_answer(context, event, informed)

    def _may_have_asked(self, context: Context) -> bool:
        try:
            return self._needs_approval(
                load_project(self.project, self.conn_id), Run.from_context(context)
            )
        except Exception:  # If no answer is found, `_ask` hits the same error and reports it.
            return True

    def _handle_answer(
        self, context: Context, event: Mapping[str, Any], informed: Informed
    ) -> None:
        """Record the answer or log why it does not count, then ask again if necessary."""
        from dpops.operations.approvals import AlreadyRecorded, TermsChanged

        decision, outdated = _decision(event, informed), None
        try:
            if not decision.reason:
                raise Blocked("its reason is blank.")
            project = load_project(self.project, self.conn_id)
            self._record(project, Run.from_context(context), decision, event["chosen_options"][0])
        except AirflowFailException:
            raise
        except AlreadyRecorded as repeat:
            self.log.info("%s", repeat)
        except RolledBack as fault:
            self._postpone(context, decision, fault, informed)
        except Blocked as refusal:
            self.log.warning("The answer of %s does not count: %s", decision.name, refusal)
            outdated = decision.name if isinstance(refusal, TermsChanged) else None
        except Exception as fault:
            self._postpone(context, decision, fault, informed)
        else:
            if not decision.approved:
                raise AirflowFailException(f"Rejected by {decision.name}: {decision.reason}")
            self.log.info("Approved by %s: %s", decision.name, decision.reason)
        self._ask(context, "answered", informed, outdated)

    def _postpone(
        self, context: Context, decision: "Decision", fault: Exception, informed: Informed
    ) -> NoReturn:
        """Defer the task, to try recording the answer again after a pause.

        Failing instead would use up the task's retries, and the next run would ask someone else.
        """
        pause = min(max(self.retry_delay.total_seconds(), _SHORTEST_PAUSE), _LONGEST_PAUSE)
        self.log.error(
            "The answer of %s cannot be recorded yet. It is kept, and tried again in %.0f s: %s",
            decision.name,
            pause,
            fault,
        )
        self._fetch_answer(context, pause, informed)

    def _fetch_answer(self, context: Context, pause: float, informed: Informed) -> NoReturn:
        self.log.info("Waiting for Airflow's triggerer to read the form's answer, if it has one.")
        raise TaskDeferred(
            trigger=StoredAnswerTrigger(str(context["ti"].id), pause),
            method_name="execute_complete",
            kwargs={"informed": informed},
        )

    def _ask(
        self,
        context: Context,
        form: Literal["absent", "open", "answered"],
        informed: Informed,
        outdated: str | None = None,
    ) -> None:
        """Open the form, unless nothing is left to ask.

        Args:
            context: The task's context.
            form: The state of the task's form. Airflow writes its text only if it is absent.
            informed: The latest change of terms that each person has been shown.
            outdated: The person who has just approved outdated terms, if any. Asking again
                counts as showing them the change.
        """
        with no_retry_on_refusal():
            message = self._message(
                load_project(self.project, self.conn_id), Run.from_context(context)
            )
        if message is None:
            return
        last_change = message.changes[-1].at if message.changes else _EPOCH
        if form == "absent":
            informed = {_FORM: last_change}
        if outdated:
            informed = {**informed, outdated: last_change}
        self.subject, self.body = message.subject, message.markdown(ui_url(PAGES))
        self.log.info("The terms are:\n%s", self.body)
        if form != "open":  # An answer may reach an open form at any moment, and would be erased.
            upsert_hitl_detail(
                ti_id=context["ti"].id,
                options=self.options,
                subject=self.subject,
                body=self.body,
                params=self.serialized_params,
                assigned_users=self.assigned_users,
            )
        for notifier in self.notifiers:
            notifier(context)
        self._await_answer(context, informed)

    def _await_answer(self, context: Context, informed: Informed) -> NoReturn:
        """Wait for an answer as `HITLOperator.execute` does, but without erasing the last one."""
        resume: dict[str, Any] = {
            "method_name": "execute_complete",
            "kwargs": {"informed": informed},
        }
        timeout = self.response_timeout
        if hasattr(exceptions, "TaskAwaitingInput"):  # From Airflow 3.3 on.
            raise exceptions.TaskAwaitingInput(timeout=timeout, **resume)
        trigger = HITLTrigger(
            ti_id=context["ti"].id,
            options=self.options,
            params=self.serialized_params,
            timeout_datetime=datetime.now(UTC) + timeout if timeout else None,
        )
        raise TaskDeferred(trigger=trigger, **resume)


def _decision(event: Mapping[str, Any], informed: Informed) -> "Decision":
    from dpops.airflow.approval_message import AUTHENTICATOR
    from dpops.operations.approvals import Decision

    name, form = event["responded_by_user"]["name"], event["params_input"] or {}
    approved = event["chosen_options"][0].startswith(APPROVE)
    reason = str(form.get("reason") or "").replace("\0", "").strip()[:10_000]
    return Decision(
        approved=approved,
        name=name,
        # Refusing a rejection for its blank reason would let the next person ship the model.
        reason=reason or ("" if approved else "No reason was given."),
        authenticated_by=AUTHENTICATOR,
        given_at=event.get("responded_at"),
        informed_until=informed.get(name) or informed.get(_FORM) or _EPOCH,
    )
