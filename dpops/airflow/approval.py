"""Human-in-the-loop tasks that write their answers to the ledger.

The task decides nothing. Marking it successful, or letting it time out, records no approval,
and deploy believes only the ledger.
"""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from airflow.providers.standard.operators.hitl import HITLOperator
from airflow.sdk import Context, Param, get_current_context
from airflow.sdk.exceptions import AirflowFailException

from dpops.airflow.hook import load_project
from dpops.airflow.run import RETRIES, Run, no_retry_on_refusal
from dpops.errors import Blocked

if TYPE_CHECKING:
    from dpops.cycle.signoff import Decision
    from dpops.project.project import Project

APPROVE, REJECT = "Approve", "Reject"


class _Question(HITLOperator):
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
        super().__init__(subject="", options=[APPROVE, REJECT], retries=retries, **kwargs)
        self.project = os.fspath(project)
        self.conn_id = conn_id

    def _prepare(self, project: "Project", run: Run) -> bool:
        """Set the question's text, or return False if there is nothing left to ask."""
        raise NotImplementedError

    def _sign(self, project: "Project", run: Run, decision: "Decision", option: str) -> None:
        raise NotImplementedError

    def execute(self, context: Context) -> None:
        run = Run.of(context)
        if run.rehearse:
            return  # A skip would spread to the task that rehearses, if that comes later.
        with no_retry_on_refusal():
            open_question = self._prepare(load_project(self.project, self.conn_id), run)
        if open_question:
            super().execute(context)

    def execute_complete(self, context: Context, event: dict[str, Any]) -> None:
        from dpops.cycle.signoff import Decision

        if "error" in event or not event.get("responded_by_user"):
            raise AirflowFailException(
                "Nobody answered in time. The next run asks again, for free."
            )
        option, form = event["chosen_options"][0], event["params_input"] or {}
        decision = Decision(
            approved=option.startswith(APPROVE),
            name=event["responded_by_user"]["name"],
            reason=_reason(form),
            authenticated_by="Airflow",
        )
        with no_retry_on_refusal():
            project = load_project(self.project, self.conn_id)
            try:
                self._sign(project, Run.of(context), decision, option)
            except Blocked as refusal:
                self.log.warning("That answer does not count: %s", refusal)
            else:
                if not decision.approved:
                    raise AirflowFailException(f"Rejected by {decision.name}: {decision.reason}")
                self.log.info("Approved by %s: %s", decision.name, decision.reason)
        self.execute(context)


def _reason(form: Mapping[str, Any]) -> str:
    return (
        str(form.get("reason") or "").replace("\0", "").strip()[:10_000] or "No reason was given."
    )


class ApprovalOperator(_Question):
    """Collects the approvals that the gate's policy asks for. If it asks for none, passes."""

    def _prepare(self, project: "Project", run: Run) -> bool:
        from dpops.airflow.briefing import briefing

        verdict, self.body = briefing(project, run.key)
        # A clear grants a task more tries than it was given; a retry does not.
        cleared = get_current_context()["ti"].max_tries > (self.retries or 0)
        self.subject = f"Deploy {project.name}, model {verdict.digest[:12]}?"
        # Someone who clears this task after a rejection is asked again, and may withdraw it.
        if verdict.outcome == "blocked" and not (verdict.up_to_people and cleared):
            raise AirflowFailException(f"Blocked: {' '.join(verdict.reasons)}")
        for reason in verdict.reasons:
            self.log.info("%s", reason)
        return not verdict.passed

    def _sign(self, project: "Project", run: Run, decision: "Decision", option: str) -> None:
        from dpops.cycle.signoff import sign_model

        # A run's key names one cycle for ever, and a cycle has one model: the one that was shown.
        verdict = sign_model(project, decision, run.key)
        if decision.approved and verdict.outcome == "blocked":
            raise AirflowFailException(f"Blocked: {' '.join(verdict.reasons)}")


class PolicyApprovalOperator(_Question):
    """Collects the approvals that loosening the project file's `[gate]` needs."""

    def _prepare(self, project: "Project", run: Run) -> bool:
        from dpops.airflow.briefing import plain
        from dpops.cycle.signoff import waiting_policy

        if change := waiting_policy(project):
            self.subject = f"Loosen the gate of {project.name}?"
            self.body = f"{plain(change)}. Approvals needed: {change.recorded.approvals}."
            # The file can be edited while the task waits, so the answer names what it saw.
            self.options = [f"{word} {change.digest[:16]}" for word in (APPROVE, REJECT)]
        return change is not None

    def _sign(self, project: "Project", run: Run, decision: "Decision", option: str) -> None:
        from dpops.cycle.signoff import sign_policy, waiting_policy

        shown, change = option.partition(" ")[2], waiting_policy(project)
        if change is None or not change.digest.startswith(shown):
            raise AirflowFailException("[gate] changed while this task waited. Start a new run.")
        sign_policy(project, decision, shown)
