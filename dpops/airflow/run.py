"""The cycle settings taken from an Airflow run, and the rule for which errors are retried."""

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
    """The cycle's key and options, as taken from a DAG run."""

    key: str
    started_by: str
    again: bool
    rehearse: bool
    override_probe: bool = False

    @classmethod
    def from_context(cls, context: Context) -> "Run":
        run = context["dag_run"]
        # The run's conf applies even if Airflow is configured not to let it override params.
        given: dict[str, Any] = {**context["params"], **(run.conf or {})}
        return cls(
            # Use the run's id, which survives retries and clears. A run may have no date.
            key=f"{run.dag_id}/{run.run_id}",
            started_by=run.triggering_user_name or "Airflow's scheduler",
            # A value that is not a boolean is read as the choice that spends nothing. A backfill
            # gives its parameters to every run, and each would pay to train on the same files.
            again=given.get("again") is True and run.run_type != "backfill",
            rehearse=given.get("rehearse", False) is not False,
            override_probe=given.get("override_probe") is True and run.run_type != "backfill",
        )


@contextmanager
def no_retry_on_refusal() -> Iterator[None]:
    """Make any `DpopsError` fail the task without retries, except a `LedgerError`.

    Only a ledger that cannot be reached might work on another try.
    """
    try:
        yield
    except LedgerError:
        raise
    except DpopsError as error:
        raise AirflowFailException(str(error)) from None
