"""A human-in-the-loop task that carries each answer from Airflow's form to the ledger.

Asking again erases the form's answer, so the task asks again only once the ledger has recorded or
refused that answer. A retried or cleared task first looks for an answer that an earlier try left.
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
# For each person, the time of the last change in the terms that they have been told of. Those
# who are not listed know what the form says, and the form's entry is under this key.
Informed = dict[str, datetime]
_FORM = ""
# A form of unknown age is taken to tell of no change since the model was trained.
_LONG_AGO = datetime(1970, 1, 1, tzinfo=UTC)


class Question(HITLOperator):
    """Asks again and again, until the ledger holds enough approvals or someone rejects."""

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
        # HITLOperator takes an execution_timeout for the deadline of the people who answer. One
        # that is inherited from default_args was meant for the task's own work, so it stays that.
        inherits_timeout = "execution_timeout" not in kwargs
        kwargs.setdefault("execution_timeout", None)
        super().__init__(subject="", options=[APPROVE, REJECT], retries=retries, **kwargs)
        if inherits_timeout:
            self.execution_timeout = kwargs["default_args"].get("execution_timeout")
        self.project = os.fspath(project)
        self.conn_id = conn_id

    def _needs_people(self, project: "Project", run: Run) -> bool:
        """Whether this task may have asked anyone on an earlier try."""
        raise NotImplementedError

    def _briefing(self, project: "Project", run: Run) -> "ApprovalMessage | None":
        """What to show, or None if there is nothing left to ask."""
        raise NotImplementedError

    def _sign(self, project: "Project", run: Run, decision: "Decision", option: str) -> None:
        raise NotImplementedError

    def execute(self, context: Context) -> None:
        if Run.from_context(context).rehearse:
            return  # A skip would spread to the task that rehearses, if that comes later.
        if context["ti"].try_number > 1 and self._may_have_asked(context):
            self._fetch_answer(context, _SHORTEST_PAUSE, {})
        self._ask(context, "absent", {})

    def execute_complete(
        self, context: Context, event: dict[str, Any], informed: Informed | None = None
    ) -> None:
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
            self._take(context, event, informed)

    def _may_have_asked(self, context: Context) -> bool:
        try:
            return self._needs_people(
                load_project(self.project, self.conn_id), Run.from_context(context)
            )
        except Exception:  # If no answer is found, asking meets the same fault and reports it.
            return True

    def _take(self, context: Context, event: Mapping[str, Any], informed: Informed) -> None:
        """Record the answer or say why it does not count, and ask again if there is need."""
        from dpops.operations.approvals import AlreadyRecorded, TermsChanged

        decision, outdated = _decision(event, informed), None
        try:
            if not decision.reason:
                raise Blocked("its reason is blank.")
            project = load_project(self.project, self.conn_id)
            self._sign(project, Run.from_context(context), decision, event["chosen_options"][0])
        except AirflowFailException:
            raise
        except AlreadyRecorded as repeat:
            self.log.info("%s", repeat)
        except RolledBack as fault:
            self._hold(context, decision, fault, informed)
        except Blocked as refusal:
            self.log.warning("The answer of %s does not count: %s", decision.name, refusal)
            outdated = decision.name if isinstance(refusal, TermsChanged) else None
        except Exception as fault:
            self._hold(context, decision, fault, informed)
        else:
            if not decision.approved:
                raise AirflowFailException(f"Rejected by {decision.name}: {decision.reason}")
            self.log.info("Approved by %s: %s", decision.name, decision.reason)
        self._ask(context, "answered", informed, outdated)

    def _hold(
        self, context: Context, decision: "Decision", fault: Exception, informed: Informed
    ) -> NoReturn:
        """Try again later. Retries would run out, and the next run would ask somebody else."""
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
            form: The state of the task's form. Airflow writes the text of an absent one only.
            informed: What people have been told so far.
            outdated: Who has just approved outdated terms. Being asked again tells them so.
        """
        with no_retry_on_refusal():
            briefing = self._briefing(
                load_project(self.project, self.conn_id), Run.from_context(context)
            )
        if briefing is None:
            return
        last_change = briefing.changes[-1].at if briefing.changes else _LONG_AGO
        if form == "absent":
            informed = {_FORM: last_change}
        if outdated:
            informed = {**informed, outdated: last_change}
        self.subject, self.body = briefing.subject, briefing.markdown(ui_url(PAGES))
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
        """Wait as HITLOperator does, whose own `execute` always erases the form's answer first."""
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
        informed_until=informed.get(name) or informed.get(_FORM) or _LONG_AGO,
    )
