"""Options and look-ups for commands that take either a project file or a ledger's URL."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from dpops.cli.console import DEFAULT_PROJECT
from dpops.errors import InputError
from dpops.ledger.ledger import Ledger, database_of
from dpops.operations.run_cycle import current_user
from dpops.project import lock
from dpops.project.project import LEDGER_VARIABLE, Project

AnyProject = Annotated[
    Path | None, typer.Option("--project", "-p", metavar="FILE", help="The project file.")
]
LedgerUrl = Annotated[
    str | None, typer.Option("--ledger", metavar="URL", help="The ledger, if no project file.")
]
BudgetName = Annotated[
    str | None, typer.Option("--budget", metavar="NAME", help="By default, the project's.")
]
Signer = Annotated[
    str | None, typer.Option("--name", metavar="NAME", help="Who decides; by default, you.")
]
Why = Annotated[str, typer.Option("--reason", metavar="TEXT", help="The reason, shown in reports.")]


@dataclass(frozen=True)
class Account:
    """An open ledger, and the project that named it, if there is one."""

    ledger: Ledger
    project: Project | None

    @classmethod
    def open(cls, file: Path | None, url: str | None) -> "Account":
        project, url = locate_ledger(file, url)
        return cls(Ledger(lock.open_ledger(project)) if project else Ledger.open(url), project)

    def budget(self, given: str | None) -> str:
        """Return the budget name that was given or, by default, that of the project's budget."""
        if given is not None:
            return given
        if self.project is None:
            raise InputError("Without a project file, name the budget with --budget.")
        with database_of(self.ledger).read() as session:
            known = lock.registered(session, self.project.name)
            return known.budget.name if known else self.project.settings.budget.name


def locate_ledger(file: Path | None, url: str | None) -> tuple[Project | None, str]:
    """Return the project, if there is one, and the ledger's URL."""
    if file or (url is None and DEFAULT_PROJECT.exists()):
        project = Project.load(file or DEFAULT_PROJECT, ledger=url)
        return project, project.ledger_url
    if url := url or os.environ.get(LEDGER_VARIABLE):
        return None, url
    raise InputError(
        f"There is no {DEFAULT_PROJECT} here. Name a project file with -p, or a ledger with "
        f"--ledger or {LEDGER_VARIABLE}."
    )


def signer(given: str | None) -> str:
    """Return the name to record with a decision: --name or, by default, the current user."""
    if (name := current_user() if given is None else given) is None:
        raise InputError("Say who decides, with --name.")
    return name
