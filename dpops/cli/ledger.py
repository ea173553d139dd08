"""Commands that look after the ledger itself: verify, recover and copy."""

from dataclasses import asdict
from typing import Annotated

import typer

from dpops.cli.account import Account, AnyProject, LedgerUrl, Signer, Why, signer
from dpops.cli.console import BLOCKED, AsJson, announce, print_json, say
from dpops.ledger import moving, recovery
from dpops.ledger.database import Database
from dpops.ledger.ledger import database_of


def verify(file: AnyProject = None, url: LedgerUrl = None, as_json: AsJson = False) -> None:
    """Check the hash chain and the witness, and add up every total again. Exits 3 on a fault."""
    found = Account.open(file, url).ledger.verify()
    if as_json:
        print_json({"ok": found.ok, **asdict(found)})
    elif found.ok:
        announce("Verified", f"{found.links:,} links, and every total.", "green")
        say(f"  head     {found.head}")
        seen = f"has seen up to link {found.witnessed:,}"
        say(f"  witness  {seen if found.witnessed else 'none here, so a rollback would not show'}")
    else:
        announce("Failed", "the ledger's figures cannot be trusted.", "red")
        say("\n".join(f"  - {problem}" for problem in found.problems))
        say("Restore the newest backup that passes, then run `dpops recover`.")
    raise typer.Exit(0 if found.ok else BLOCKED)


def recover(
    reason: Why,
    name: Signer = None,
    file: AnyProject = None,
    url: LedgerUrl = None,
    as_json: AsJson = False,
) -> None:
    """After a restore from a backup, record the lost charges that the witness remembers."""
    database = database_of(Account.open(file, url).ledger)
    done = recovery.recover(database, name=signer(name), reason=reason)
    if as_json:
        print_json(asdict(done))
        return
    if done.new_witness:
        announce("Started", f"a new witness at {database.witness.file}", "yellow")
        say("If the ledger has lost charges, record them with `dpops spend --happened`.")
    else:
        announce("Recovered", f"lost charges recorded again: {done.charges:,}.", "green")
        say("Models, approvals, rejections and deployments made since the backup stay lost.")
    for gap in done.gaps:
        announce("Incomplete", gap, "yellow")


def copy(
    destination: Annotated[
        str, typer.Argument(metavar="URL", help="An empty database, like postgresql://host/dpops.")
    ],
    file: AnyProject = None,
    url: LedgerUrl = None,
) -> None:
    """Copy the ledger into another database, and close the original."""
    target = Database(destination)
    moving.move(database_of(Account.open(file, url).ledger), target)
    announce("Copied", f"the ledger is now at {target.place}, and the original is closed.", "green")
    say(f"  witness  {target.witness.file}")
    if target.key_file.exists():
        say(f"  key      {target.key_file}")
    say("Put the new address in DPOPS_LEDGER or in each project file's `ledger`.")
