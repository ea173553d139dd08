"""The sample command."""

from pathlib import Path
from typing import Annotated

import typer

from dpops import extras
from dpops.cli.console import DEFAULT_PROJECT, ProjectFile, announce, say
from dpops.project.project import Project


def sample(
    rows: Annotated[int, typer.Option(metavar="N", help="How many rows to draw.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="A new .csv or .parquet file.")
    ],
    file: ProjectFile = DEFAULT_PROJECT,
    version: Annotated[
        str | None, typer.Option(metavar="N", help="An earlier deployed version.")
    ] = None,
) -> None:
    """Draw synthetic rows from the deployed generator. Reads no data, and is free."""
    project = Project.load(file)
    extras.require("data")
    from dpops.operations.sample import sample as draw

    digest, escaped = draw(project, rows, output.expanduser(), version)
    drawn = f"{rows:,} synthetic row{'s' * (rows > 1)} of model {digest[:12]}"
    announce("Wrote", f"{drawn} to {output}. Nothing was spent.", "green")
    if escaped:
        say("  An apostrophe keeps a spreadsheet from running some cells. Parquet needs none.")
