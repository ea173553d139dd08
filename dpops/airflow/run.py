"""What an Airflow run means for a cycle, and what a refusal means for a run."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowFailException

from dpops.errors import DpopsError, LedgerError

RETRIES = 3


@dataclass(frozen=True)
class Run:
    key: str
    started_by: str
    again: bool
    rehearse: bool

    @classmethod
    def from_context(cls, context: Context) -> "Run":
        run = context["dag_run"]
        # The run's own settings count even where Airflow is set not to let them override params.
        given: dict[str, Any] = {**context["params"], **(run.conf or {})}
        return cls(
            # A run's id outlives retries and clears, and every run has one; a date may be absent.
            key=f"{run.dag_id}/{run.run_id}",
            started_by=run.triggering_user_name or "Airflow's scheduler",
            # A value that is not a plain boolean falls on the side that spends nothing. A backfill
            # gives its parameters to every run, and each would pay to train on the same files.
            again=given.get("again") is True and run.run_type != "backfill",
            rehearse=given.get("rehearse", False) is not False,
        )


@contextmanager
def no_retry_on_refusal() -> Iterator[None]:
    """Only a ledger that cannot be reached is worth another try."""
    try:
        yield
    except LedgerError:
        raise
    except DpopsError as error:
        raise AirflowFailException(str(error)) from None
