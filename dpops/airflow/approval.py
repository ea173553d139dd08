"""Human-in-the-loop tasks that write their answers to the ledger.

The task decides nothing. Marking it successful, or letting it time out, records no approval,
and deploy believes only the ledger.
"""

from typing import TYPE_CHECKING

from airflow.sdk import get_current_context
from airflow.sdk.exceptions import AirflowFailException

from dpops.airflow.question import APPROVE, REJECT, Question
from dpops.airflow.run import Run

if TYPE_CHECKING:
    from dpops.airflow.approval_message import ApprovalMessage
    from dpops.operations.approvals import Decision
    from dpops.project.project import Project


class ApprovalOperator(Question):
    """Collects the approvals that the gate's policy asks for. If it asks for none, passes."""

    def _needs_people(self, project: "Project", run: Run) -> bool:
        from dpops.airflow.approval_message import of_cycle

        verdict, _ = of_cycle(project, run.key)
        return verdict.policy.approvals > 0 or not verdict.passed

    def _briefing(self, project: "Project", run: Run) -> "ApprovalMessage | None":
        from dpops.airflow.approval_message import of_cycle

        verdict, briefing = of_cycle(project, run.key)
        # A clear grants a task more tries than it was given; a retry does not.
        cleared = get_current_context()["ti"].max_tries > (self.retries or 0)
        # Someone who clears this task after a rejection is asked again, and may withdraw it.
        if verdict.outcome == "blocked" and not (verdict.up_to_people and cleared):
            raise AirflowFailException(f"Blocked: {' '.join(verdict.reasons)}")
        for reason in verdict.reasons:
            self.log.info("%s", reason)
        return None if verdict.passed else briefing

    def _sign(self, project: "Project", run: Run, decision: "Decision", option: str) -> None:
        from dpops.operations.approvals import record_model_decision

        # A run's key names one cycle for ever, and a cycle has one model: the one that was shown.
        verdict = record_model_decision(project, decision, run.key)
        if decision.approved and verdict.outcome == "blocked":
            raise AirflowFailException(f"Blocked: {' '.join(verdict.reasons)}")


class PolicyApprovalOperator(Question):
    """Collects the approvals that loosening the project file's `[gate]` needs."""

    def _needs_people(self, project: "Project", run: Run) -> bool:
        from dpops.operations.approvals import waiting_policy

        return waiting_policy(project) is not None

    def _briefing(self, project: "Project", run: Run) -> "ApprovalMessage | None":
        from dpops.airflow import approval_message
        from dpops.operations.approvals import waiting_policy
        from dpops.project import lock

        if (change := waiting_policy(project)) is None:
            return None
        # The file can be edited while the task waits, so the answer names what it saw.
        self.options = [f"{word} {change.digest[:16]}" for word in (APPROVE, REJECT)]
        with lock.open_ledger(project).read() as session:
            return approval_message.of_policy(session, project, change)

    def _sign(self, project: "Project", run: Run, decision: "Decision", option: str) -> None:
        from dpops.operations.approvals import record_policy_decision, waiting_policy

        shown, change = option.partition(" ")[2], waiting_policy(project)
        if change is None or not change.digest.startswith(shown):
            raise AirflowFailException("[gate] changed while this task waited. Start a new run.")
        record_policy_decision(project, decision, shown)
