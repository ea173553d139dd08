"""A stage as plain data, so that an orchestrator can have it run here or in another interpreter.

As a program it reads one request as a line of JSON on standard input, which keeps all
credentials off the command line, and writes its reply to the file that its argument names.
"""

import json
import os
import sys
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from dpops.cycle import runner
from dpops.cycle.context import Stage, StageContext
from dpops.errors import DpopsError, LedgerError, StoreUnavailable
from dpops.operations import rehearse as rehearsal
from dpops.operations.drift_check import check_drift
from dpops.project.project import Project
from dpops.stores.login import Login


@dataclass(frozen=True, repr=False)
class StageRequest:
    stage: Stage | Literal["drift"]
    project: str
    ledger: str | None
    key: str
    started_by: str
    again: bool
    rehearse: bool
    override_probe: bool = False
    # The fields of each `Login`, by the name of its attribute in `Project`.
    logins: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)


def run_request(request: StageRequest, log: Callable[[str], None]) -> dict[str, Any]:
    """The stage's result or, for a foreseen refusal, its `error` and whether to `retry`."""

    def progress(stage: Stage, done: int, total: int) -> None:
        if not total:
            log(f"Stage: {stage}")
        elif 20 * done // total > 20 * (done - 1) // total:
            log(f"Step {done:,} of {total:,}")

    try:
        logins: dict[str, Any] = {name: Login(**given) for name, given in request.logins.items()}
        project = replace(Project.load(request.project, request.ledger), **logins)
        if request.rehearse:
            return rehearsal.rehearse(project, progress).to_json()
        if request.stage == "drift":
            check = check_drift(project)
            return check.to_json() if check else {"outcome": "not_checked"}
        context = StageContext(project, request.key, request.again, request.started_by, progress)
        context = replace(context, override_probe=request.override_probe)
        return runner.run_stage(request.stage, context).to_json()
    except StoreUnavailable as error:
        return {"error": str(error), "retry": True, "store": True}
    except DpopsError as error:
        return {"error": str(error), "retry": isinstance(error, LedgerError)}


def _die_with_caller() -> None:
    # The caller holds standard input open, so it ends when the caller does, even by SIGKILL.
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    given = StageRequest(**json.loads(sys.stdin.readline()))
    threading.Thread(target=_die_with_caller, daemon=True).start()
    Path(sys.argv[1]).write_text(json.dumps(run_request(given, print)), encoding="utf-8")
