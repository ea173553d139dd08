"""The exceptions that dpops raises. No message may contain a value from the data."""


class DpopsError(Exception):
    """The base class of dpops's errors. The message gives the cause and how to fix it."""


class InputError(DpopsError, ValueError):
    """A setting, file or argument cannot be used. No budget was lost."""


class StoreUnavailable(InputError):
    """A database, bucket, registry or site did not answer, or refused. Trying again may work."""


class LedgerError(DpopsError):
    """The ledger is missing, damaged or not the expected one."""


class LedgerUnavailable(LedgerError):
    """The ledger cannot be reached or written just now; trying again may work."""


class WorkerLost(DpopsError):
    """A worker dropped out of training. The charge is unclaimed, so a retry costs no budget."""


class Blocked(DpopsError):
    """A budget or the gate refused the operation.

    Attributes:
        reasons: One message for each reason for the refusal.
    """

    def __init__(self, *reasons: str) -> None:
        super().__init__(*reasons)
        self.reasons = reasons

    def __str__(self) -> str:
        return "\n".join(self.reasons)


class BudgetExceeded(Blocked):
    """A charge does not fit in what is left of its budget. Nothing was charged."""


class RolledBack(Blocked):
    """The ledger lacks charges that its witness records, as after restoring a backup."""


def error_listing(heading: str, problems: list[str]) -> InputError:
    """Build one error that lists every problem, so that a user can fix them all at once."""
    return InputError("\n".join([heading, *(f"  - {problem}" for problem in problems)]))
