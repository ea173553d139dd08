"""The drift command."""

from typing import Annotated

import typer

from dpops.cli import views
from dpops.cli.console import (
    DEFAULT_PROJECT,
    AsJson,
    ProjectFile,
    TableName,
    announce,
    print_json,
    print_table,
    say,
)
from dpops.errors import InputError
from dpops.operations.drift_check import DriftCheck, check_drift
from dpops.project.project import Project
from dpops.sources import named_source

DRIFTED = 5


def drift(
    data: Annotated[
        list[str] | None,
        typer.Argument(metavar="FILE", help="Or an address. By default, the project's new data."),
    ] = None,
    file: ProjectFile = DEFAULT_PROJECT,
    as_json: AsJson = False,
    table: TableName = None,
) -> None:
    """Compare new data with the deployed model's data. Spends one check; exits 5 on drift."""
    project, named = Project.load(file), data or table is not None
    check = check_drift(project, named_source(project, data or (), table) if named else None)
    if check is None:
        raise InputError("No cycle's model is deployed. `dpops run` trains and deploys one.")
    if as_json:
        print_json(check.to_json())
    else:
        _show(check)
    raise typer.Exit(DRIFTED if check.outcome == "drift" else 0)


def _show(check: DriftCheck) -> None:
    if check.drift is None:
        announce("Unchanged", "there is no new file to check.", "green")
    else:
        colour = {"drift": "red", "stable": "green"}.get(check.outcome, "yellow")
        announce("Result", views.drift_summary(check.drift), colour)
        print_table(
            ["Column", "Kind", "Distance", "p", "Outcome"],
            (
                [s.name, s.kind, s.distance, f"{s.p_value:.2g}", s.outcome.replace("_", " ")]
                for s in sorted(check.drift.shifts, key=lambda s: -s.distance.value)
            ),
        )
    spent = "One check was spent" if check.paid else "Nothing was spent"
    say(f"{spent}. Checks left: {check.checks_left}.", "dim")
