"""Commands that maintain the ledger: verify, recover and copy."""

from dataclasses import asdict
from typing import Annotated

import typer

from dpops.cli.console import BLOCKED, AsJson, announce, print_json, say
from dpops.cli.ledger_options import (
    Account,
    AnyProject,
    LedgerUrl,
    Signer,
    Why,
    locate_ledger,
    signer,
)
from dpops.errors import LedgerError
from dpops.ledger.database import Database
from dpops.ledger.integrity import copy as moving
from dpops.ledger.integrity import rebuild, recovery
from dpops.ledger.integrity.verification import is_whole
from dpops.ledger.key import read_if_present
from dpops.ledger.ledger import database_of
from dpops.project import lock
from dpops.project.project import Project


def verify(file: AnyProject = None, url: LedgerUrl = None, as_json: AsJson = False) -> None:
    """Check the hash chain and the witness, and recompute every total. Exits 3 on a fault."""
    ledger = Account.open(file, url).ledger
    found = ledger.verify()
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
        say(_remedy(database_of(ledger)))
    raise typer.Exit(0 if found.ok else BLOCKED)


def _remedy(database: Database) -> str:
    if not is_whole(database):
        return "Restore the newest backup that passes, then run `dpops recover`."
    if database.witness.last():
        return "If no newer copy of the ledger exists, `dpops recover` records what it has lost."
    return (
        "The ledger itself is intact. Put the witness back or, if it is gone for good, start a new "
        "one with `dpops recover`."
    )


def recover(
    reason: Why,
    name: Signer = None,
    file: AnyProject = None,
    url: LedgerUrl = None,
    as_json: AsJson = False,
) -> None:
    """Recover lost charges from the witness, after the ledger was restored or lost."""
    (project, address), name = locate_ledger(file, url), signer(name)
    if not (database := Database(address)).exists():
        rebuild.rebuild(database, _lost_identity(database, project))
        if project and not lock.lock_file(project).exists():
            lock.write_lock(project, database.identity)
    database = database_of(Account.open(file, url).ledger)
    done = recovery.recover(database, name=name, reason=reason)
    if as_json:
        print_json(asdict(done))
        return
    if done.new_witness:
        announce("Started", f"a new witness at {database.witness.log.place}", "yellow")
        say("If the ledger has lost charges, record them with `dpops spend --happened`.")
    else:
        announce("Recovered", f"lost charges recorded again: {done.charges:,}.", "green")
        say("The models, cycles and deployments that the ledger lacked stay lost.")
    for gap in done.gaps:
        announce("Incomplete", gap, "yellow")


def _lost_identity(database: Database, project: Project | None) -> str:
    """Find a lost ledger's identity, from the lock file or the only witness that matches."""
    if project and lock.lock_file(project).exists():
        return lock.locked_identity(project)
    names = (project.name, project.settings.budget.name) if project else ()
    if len(found := rebuild.orphaned_witnesses(database, *names)) != 1:
        raise LedgerError(
            f"There is no ledger at {database.place}, and {len(found) or 'none'} of the witnesses "
            f"in {database.witnesses.place} could be its own.\n"
            "  Run this in a project whose dpops.lock names the ledger."
        )
    return found[0].identity


def copy(
    destination: Annotated[
        str, typer.Argument(metavar="URL", help="An empty database, like postgresql://host/dpops.")
    ],
    file: AnyProject = None,
    url: LedgerUrl = None,
) -> None:
    """Copy the ledger into another database, and close the original.

    Given the ledger's own address with another ?witness=, it moves the witness alone.
    """
    target, source = Database(destination), database_of(Account.open(file, url).ledger)
    if moving.only_the_witness_differs(source, target):
        moving.move_witness(source, target)
        announce("Copied", "the ledger has a new witness, and the old one is retired.", "green")
    else:
        moving.move(source, target)
        closed = "and the original is closed"
        announce("Copied", f"the ledger is now at {target.place}, {closed}.", "green")
    say(f"  witness  {target.witness.log.place}")
    if read_if_present(target.key):
        say(f"  key      {target.key.place}")
    say("Put the new address in DPOPS_LEDGER or in each project file's `ledger`.")
