"""One whole cycle, for a Python caller."""

import getpass
import os

from dpops.cycle.context import StageContext
from dpops.cycle.result import CycleResult
from dpops.cycle.runner import run_stages
from dpops.operations import rehearse as rehearsal
from dpops.project.project import Project


def run_cycle(
    project: str | os.PathLike[str] = "dpops.toml",
    *,
    cycle: str | None = None,
    again: bool = False,
    rehearse: bool = False,
    override_probe: bool = False,
) -> CycleResult:
    """Run one cycle, as `dpops run` does.

    Args:
        project: The project file, or its folder.
        cycle: A key for the cycle. Running again with the same key pays nothing.
        again: Pay for a new cycle even if nothing has changed.
        rehearse: Run on dummy rows, for free.
        override_probe: Pay for the cycle without a probe. The ledger records that.

    Returns:
        The outcome. A blocked cycle is a result, not an error.

    Raises:
        InputError: The project file, the data or the deploy folder cannot be used.
        LedgerError: The ledger is missing, damaged or out of reach.
    """
    loaded = Project.load(project)
    if rehearse:
        return rehearsal.rehearse(loaded)
    return run_stages(
        StageContext(loaded, cycle, again, current_user(), override_probe=override_probe)
    )


def current_user() -> str | None:
    """The name that the operating system gives whoever runs this. It is asserted, not proven."""
    try:
        return os.environ.get("DPOPS_USER") or getpass.getuser()
    except (KeyError, OSError):
        return None
