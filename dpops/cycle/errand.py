"""A stage as plain data, so that an orchestrator can have it run here or in another interpreter.

As a program it reads one errand as a line of JSON on standard input, which keeps the ledger's
credentials off the command line, and writes its reply to the file that its argument names.
"""

import json
import os
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from dpops.cycle import rehearsal, stages
from dpops.cycle.drift_check import check_drift
from dpops.errors import DpopsError, LedgerError
from dpops.project.project import Project


@dataclass(frozen=True)
class Errand:
    stage: stages.Stage | Literal["drift"]
    project: str
    ledger: str | None
    key: str
    started_by: str
    again: bool
    rehearse: bool


def perform(errand: Errand, log: Callable[[str], None]) -> dict[str, Any]:
    """The stage's result or, for a foreseen refusal, its `error` and whether to `retry`."""

    def progress(stage: stages.Stage, done: int, total: int) -> None:
        if not total:
            log(f"Stage: {stage}")
        elif 20 * done // total > 20 * (done - 1) // total:
            log(f"Step {done:,} of {total:,}")

    try:
        project = Project.load(errand.project, errand.ledger)
        if errand.rehearse:
            return rehearsal.rehearse(project, progress).to_json()
        if errand.stage == "drift":
            check = check_drift(project)
            return check.to_json() if check else {"outcome": "not_checked"}
        return stages.run_stage(
            errand.stage,
            project,
            errand.key,
            again=errand.again,
            started_by=errand.started_by,
            progress=progress,
        ).to_json()
    except DpopsError as error:
        return {"error": str(error), "retry": isinstance(error, LedgerError)}


def _die_with_caller() -> None:
    # The caller holds standard input open, so it ends when the caller does, even by SIGKILL.
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    given = Errand(**json.loads(sys.stdin.readline()))
    threading.Thread(target=_die_with_caller, daemon=True).start()
    Path(sys.argv[1]).write_text(json.dumps(perform(given, print)), encoding="utf-8")
