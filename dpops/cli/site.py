"""The site command, which takes part in training across sites."""

import signal
import sys
from datetime import UTC, datetime
from functools import partial

from dpops import extras
from dpops.cli import views
from dpops.cli.console import DEFAULT_PROJECT, ProjectFile, complain, say
from dpops.cycle.result import CycleResult
from dpops.errors import InputError
from dpops.project import lock
from dpops.project.project import Project


class _Terminal:
    """A site's `Log`."""

    def event(self, text: str) -> None:
        say(f"{_now()} {text}")

    def fault(self, text: str) -> None:
        complain(f"{_now()} Error", text)

    def result(self, project: Project, result: CycleResult) -> None:
        views.show_result(project, result)


def site(file: ProjectFile = DEFAULT_PROJECT) -> None:
    """Take part in a coordinator's cycles with this site's rows, until stopped."""
    project, log = Project.load(file), _Terminal()
    if not (sites := project.settings.sites) or not sites.site:
        raise InputError(
            'This needs a site\'s project file, with site = "its name" under [sites].\n'
            "  A coordinator starts each cycle with `dpops run`."
        )
    extras.require("sites")
    from dpops.cycle.sites.link import open_uplink
    from dpops.cycle.sites.site import Site

    with lock.open_ledger(project).read() as session:
        lock.load_budget(session, project)
    # Leaving in good order tells the coordinator, which then need not wait for its timeout.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with open_uplink(project) as uplink:
        log.event(f'The site "{sites.site}" is waiting for the coordinator at {sites.address}.')
        serving = Site(partial(_reload, project), uplink, log)
        while True:
            serving.answer_next()


def _reload(first: Project) -> Project:
    project = Project.load(first.file)
    if project.settings.sites != first.settings.sites:
        raise InputError("[sites] has changed in the project file. Start `dpops site` again.")
    return project


def _now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S}Z"
