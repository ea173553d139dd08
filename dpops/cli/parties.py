"""Commands about the parties that receive releases: allow, share and parties."""

from pathlib import Path
from typing import Annotated

import typer

from dpops import arguments
from dpops.cli.console import (
    DEFAULT_PROJECT,
    EXIT_STATUS,
    AsJson,
    ProjectFile,
    announce,
    print_json,
    print_table,
    say,
)
from dpops.cli.ledger_options import Account, AnyProject, BudgetName, LedgerUrl, Signer, Why, signer
from dpops.cli.views import show_reasons
from dpops.gate.verdict import Verdict
from dpops.ledger import budgets
from dpops.ledger.ledger import database_of
from dpops.monitoring import formatting
from dpops.monitoring import parties as recipients
from dpops.operations.share import share_model
from dpops.project.project import Project

Together = Annotated[
    list[str] | None,
    typer.Option("--together", metavar="PARTY", help="Combine these parties; repeat for each."),
]
_LISTS_FILES = (
    "assets.extra/dpops.json in this model lists a hash of each data file's name and time. That "
    "shows\n  how many files there were, and any name that can be guessed. If those say something "
    "about people,\n  remove that file before you hand the model over. It scores the same without."
)


def allow(
    party: Annotated[str, typer.Argument(metavar="PARTY", help="Who may receive results.")],
    epsilon: Annotated[float, typer.Option(help="The limit on all that they receive.")],
    reason: Why,
    name: Signer = None,
    budget: BudgetName = None,
    file: AnyProject = None,
    url: LedgerUrl = None,
) -> None:
    """Set how much ε a party may receive from a budget. Records a name and a reason."""
    account = Account.open(file, url)
    budget = account.budget(budget)
    account.ledger.allow(budget, party, epsilon=epsilon, name=signer(name), reason=reason)
    allowed = f'"{party}" may receive up to ε = {epsilon:g} from the budget "{budget}".'
    announce("Allowed", allowed, "green")


def share(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A version, a cycle or a digest.")],
    party: Annotated[str, typer.Option("--with", metavar="PARTY", help="Who gets it.")],
    folder: Annotated[Path, typer.Option("--to", metavar="DIR", help="A new or empty folder.")],
    file: ProjectFile = DEFAULT_PROJECT,
) -> None:
    """Export a model that passes the gate to a party. Its lineage uses their allowance."""
    project, folder = Project.load(file), Path(arguments.local_path(folder, "--to"))
    if isinstance(shared := share_model(project, model, party, folder), Verdict):
        show_reasons(shared.outcome, shared.reasons)
        raise typer.Exit(EXIT_STATUS[shared.outcome])
    digest, total = shared.export.artifact.digest[:12], formatting.epsilon(shared.epsilon)
    announce("Shared", f'model {digest} is in {folder}, for "{shared.party}".', "green")
    say(f'In all, they have received ε = {total} from "{project.settings.budget.name}".')
    if shared.export.lists_files():
        announce("Warning", _LISTS_FILES, "yellow")


def parties(
    together: Together = None,
    budget: Annotated[
        str | None, typer.Option("--budget", metavar="NAME", help="By default, every budget.")
    ] = None,
    file: AnyProject = None,
    url: LedgerUrl = None,
    as_json: AsJson = False,
) -> None:
    """Show what each party has received from each source, and what parties know together."""
    with database_of(Account.open(file, url).ledger).read() as session:
        every = budgets.every(session)
        recipients.check_known(together or (), every)
        chosen = every if budget is None else [budgets.get(session, budget)]
        tables = [recipients.table(session, row, together or ()) for row in chosen]
    if as_json:
        print_json({"budgets": tables})
        return
    for table in tables:
        _show(table)
    if any(table.parties for table in tables):
        say("Each ε is composed, not summed. The budget's limit is the guarantee.", "dim")


def _show(table: recipients.PartyTable) -> None:
    say(f'Budget "{table.budget}": limit ε = {table.epsilon_limit:g} (δ = {table.delta:g})', "bold")
    if not table.parties:
        say("No party has an allowance or has received anything.\n")
        return
    rows = [
        [
            source or "(unnamed)",
            *(formatting.epsilon(p.by_source[n].epsilon) for p in table.parties),
        ]
        for n, source in enumerate(table.sources)
    ]
    rows += [
        ["All sources", *(formatting.epsilon(party.epsilon) for party in table.parties)],
        ["Allowance", *map(formatting.allowance, table.parties)],
    ]
    print_table(["ε from", *(party.name for party in table.parties)], rows)
    say()
    if table.together:
        sets = (
            [" + ".join(one.parties), formatting.epsilon(one.epsilon)] for one in table.together
        )
        print_table(["Together", "ε"], sets)
        say()
