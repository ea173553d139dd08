"""The refusals that dpops foresees. No message here may hold a cell's value."""


class DpopsError(Exception):
    """Something that dpops refuses, with the cause and the remedy as its message."""


class InputError(DpopsError, ValueError):
    """A setting, file or argument cannot be used. No budget was lost."""


class LedgerError(DpopsError):
    """The ledger is missing, damaged or not the expected one."""


class LedgerUnavailable(LedgerError):
    """The ledger cannot be reached or written just now; trying again may work."""


class WorkerLost(DpopsError):
    """A machine dropped out of training. The charge is unclaimed, so trying again is free."""


class Blocked(DpopsError):
    """A budget or the gate said no."""

    def __init__(self, *reasons: str) -> None:
        super().__init__(*reasons)
        self.reasons = reasons

    def __str__(self) -> str:
        return "\n".join(self.reasons)


class BudgetExceeded(Blocked):
    """A charge does not fit in what is left of its budget. Nothing was charged."""


class RolledBack(Blocked):
    """The ledger lacks charges that its witness has seen."""


def error_listing(heading: str, problems: list[str]) -> InputError:
    """One error that names every problem, so that a user mends them in one go."""
    return InputError("\n".join([heading, *(f"  - {problem}" for problem in problems)]))
