"""The amend and opt-out commands, which change a budget's terms and exclude people."""

from pathlib import Path
from typing import Annotated

import typer

from dpops import extras
from dpops.cli.console import DEFAULT_PROJECT, AsJson, ProjectFile, announce, print_json, say
from dpops.cli.ledger_options import Account, AnyProject, BudgetName, LedgerUrl, Signer, Why, signer
from dpops.project.project import Project


def amend(
    reason: Why,
    epsilon: Annotated[float | None, typer.Option(help="The new, higher limit.")] = None,
    delta: Annotated[
        float | None, typer.Option(help="A higher δ; the increase is for approximate-DP releases.")
    ] = None,
    purposes: Annotated[
        list[str] | None,
        typer.Option("--purpose", metavar="TEXT", help="An allowed purpose; repeat for each."),
    ] = None,
    name: Signer = None,
    budget: BudgetName = None,
    file: AnyProject = None,
    url: LedgerUrl = None,
    as_json: AsJson = False,
) -> None:
    """Raise a budget's limit or set its allowed purposes. Records a name and a reason."""
    account = Account.open(file, url)
    status = account.ledger.amend(
        account.budget(budget),
        name=signer(name),
        reason=reason,
        epsilon=epsilon,
        delta=delta,
        purposes=purposes,
    )
    if as_json:
        print_json({"budgets": [status]})
        return
    limit = f"limit ε = {status.epsilon_limit:g} (δ = {status.delta:g}), {status.used:.1%} used"
    announce("Amended", f'the budget "{status.name}": {limit}.', "green")
    if status.overdrawn:
        announce("Warning", f"it is still overdrawn: {status.excess}.", "yellow")
    say("Now update [budget] to match in each project file that uses this budget.")


def opt_out(
    ids: Annotated[list[str] | None, typer.Argument(metavar="ID", help="People's ids.")] = None,
    lists: Annotated[
        list[Path] | None,
        typer.Option("--file", metavar="FILE", help="A table with the project's person column."),
    ] = None,
    file: ProjectFile = DEFAULT_PROJECT,
) -> None:
    """Exclude people from all of the budget's future charges. Nothing is refunded."""
    project = Project.load(file)
    extras.require("data")
    from dpops.operations import opt_out

    listed, key = opt_out.opt_out(project, ids or [], lists or [])
    scheme = f'No project whose ids are "{project.settings.ids}" will read them again.'
    announce("Listed", f"{listed:,} {'id' if listed == 1 else 'ids'}. {scheme}", "green")
    say("Existing models, and warm starts from them, are still based on their rows.")
    say(f"Back up the key at {key}: cycles cannot run without it.")
