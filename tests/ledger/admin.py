"""What someone with access to the database does behind dpops's back."""

import shutil
import subprocess

import sqlalchemy as sa

import dpops
from dpops.ledger.database import Database
from dpops.ledger.ledger import database_of
from tests.postgres import program

COUNT = dpops.Gaussian(noise_multiplier=10)
SIGNED = {"name": "Ada", "reason": "Agreed"}


def pay(ledger, **details):
    return ledger.charge("people", COUNT, purpose="a count", **details)


def funded(url):
    ledger = dpops.Ledger.create(url)
    ledger.create_budget("people", epsilon=3, delta=1e-5, typical=COUNT)
    pay(ledger)
    return ledger


def sql(ledger, *statements, guarded=True):
    with database_of(ledger).unchecked(write=True) as session:
        if not guarded:
            drop_guards(session)
        results = [session.execute(sa.text(statement)) for statement in statements]
        return results[-1].all() if results[-1].returns_rows else None


def drop_guards(session):
    if session.get_bind().dialect.name == "postgresql":
        session.execute(sa.text("SET LOCAL session_replication_role = replica"))
        return
    session.execute(sa.text("PRAGMA defer_foreign_keys = ON"))
    triggers = sa.text("SELECT name FROM sqlite_master WHERE type = 'trigger'")
    for name in session.scalars(triggers).all():
        session.execute(sa.text(f"DROP TRIGGER {name}"))


def back_up(url, folder):
    """Gives the function that restores the backup. The commands are those of docs/ledger.md."""
    backup = folder / "backup"
    if url.startswith("sqlite"):
        file = Database(url).store.file
        shutil.copy(file, backup)
        return lambda: shutil.copy(backup, file)
    target = ["--dbname", url.partition("?")[0]]
    subprocess.run([program("pg_dump"), "--format=custom", "--file", backup, *target], check=True)
    command = [program("pg_restore"), "--clean", "--single-transaction", *target, backup]
    return lambda: subprocess.run(command, check=True)
