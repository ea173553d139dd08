"""Human-in-the-loop tasks that record approvals and rejections in the ledger.

The deploy stage checks the ledger, not the state of these tasks. Marking one as successful, or
letting it time out, records no approval.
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
    """Collects the approvals that the gate's policy requires for the cycle's model.

    If the policy requires none, the task succeeds without asking.

    Args:
        project: The path of the project file.
        conn_id: A `dpops` connection. By default, the project file or DPOPS_LEDGER names the
            ledger.
        retries: How many times Airflow retries the task. A refusal is never retried.
        **kwargs: Passed to `HITLOperator`, such as `notifiers` and `response_timeout`.

    Raises:
        ValueError: If `defaults` is given. Only a person can approve.
        AirflowFailException: At run time, if the gate blocks the model, someone rejects it, or
            nobody answers in time.
    """

    def _needs_approval(self, project: "Project", run: Run) -> bool:
        from dpops.airflow.approval_message import of_cycle

        verdict, _ = of_cycle(project, run.key)
        return verdict.policy.approvals > 0 or not verdict.passed

    def _message(self, project: "Project", run: Run) -> "ApprovalMessage | None":
        from dpops.airflow.approval_message import of_cycle

        verdict, message = of_cycle(project, run.key)
        # Clearing a task raises its max_tries above `retries`; retrying it does not.
        cleared = get_current_context()["ti"].max_tries > (self.retries or 0)
        # Someone who clears this task after a rejection is asked again, and may withdraw it.
        if verdict.outcome == "blocked" and not (verdict.up_to_people and cleared):
            raise AirflowFailException(f"Blocked: {' '.join(verdict.reasons)}")
        for reason in verdict.reasons:
            self.log.info("%s", reason)
        return None if verdict.passed else message

    def _record(self, project: "Project", run: Run, decision: "Decision", option: str) -> None:
        from dpops.operations.approvals import record_model_decision

        # A run's key always names the same cycle, so this is the model that was shown.
        verdict = record_model_decision(project, decision, run.key)
        if decision.approved and verdict.outcome == "blocked":
            raise AirflowFailException(f"Blocked: {' '.join(verdict.reasons)}")


class PolicyApprovalOperator(Question):
    """Collects the approvals that are required to loosen the project file's `[gate]`.

    Args:
        project: The path of the project file.
        conn_id: A `dpops` connection. By default, the project file or DPOPS_LEDGER names the
            ledger.
        retries: How many times Airflow retries the task. A refusal is never retried.
        **kwargs: Passed to `HITLOperator`, such as `notifiers` and `response_timeout`.

    Raises:
        ValueError: If `defaults` is given. Only a person can approve.
        AirflowFailException: At run time, if someone rejects the change, nobody answers in time, or
            `[gate]` is edited while the task waits.
    """

    def _needs_approval(self, project: "Project", run: Run) -> bool:
        from dpops.operations.approvals import waiting_policy

        return waiting_policy(project) is not None

    def _message(self, project: "Project", run: Run) -> "ApprovalMessage | None":
        from dpops.airflow import approval_message
        from dpops.operations.approvals import waiting_policy
        from dpops.project import lock

        if (change := waiting_policy(project)) is None:
            return None
        # The file can be edited while the task waits, so each option names the change's digest.
        self.options = [f"{word} {change.digest[:16]}" for word in (APPROVE, REJECT)]
        with lock.open_ledger(project).read() as session:
            return approval_message.of_policy(session, project, change)

    def _record(self, project: "Project", run: Run, decision: "Decision", option: str) -> None:
        from dpops.operations.approvals import record_policy_decision, waiting_policy

        shown, change = option.partition(" ")[2], waiting_policy(project)
        if change is None or not change.digest.startswith(shown):
            raise AirflowFailException("[gate] changed while this task waited. Start a new run.")
        record_policy_decision(project, decision, shown)
