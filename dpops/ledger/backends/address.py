"""A ledger's address: its database, and the places of its witness and its key."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path

import sqlalchemy as sa

from dpops.arguments import is_address
from dpops.errors import InputError
from dpops.stores.database import POSTGRES
from dpops.stores.login import Login

# Airflow's hook adds the last two, which are secrets.
_OPTIONS = ("witness", "keys", "key", "witness_login")


@dataclass(frozen=True)
class Address:
    """A parsed address. What it leaves to the default is None.

    Attributes:
        witness: A folder, or the address of a bucket or of a second database.
        keys: The folder of the key's file.
        key: The key itself.
    """

    url: sa.URL
    witness: Path | str | None
    witness_login: Login
    keys: Path | None
    key: str | None = field(repr=False)

    @classmethod
    def parse(cls, text: str) -> "Address":
        url = _url(text)
        witness, keys, key, login = (_option(url, name) for name in _OPTIONS)
        url = url.difference_update_query(_OPTIONS)
        if url.drivername == "sqlite" and url.query:
            raise InputError("A SQLite ledger's address takes no option but witness= and keys=.")
        try:
            witness_login = Login(**json.loads(login or "{}"))
        except (TypeError, ValueError):
            raise InputError(
                "In a ledger's address, only Airflow may set witness_login=."
            ) from None
        place = witness if witness and is_address(witness) else _folder("witness", witness)
        return cls(url, place, witness_login, _folder("keys", keys), key)


def _option(url: sa.URL, name: str) -> str | None:
    return str(url.query[name]) if name in url.query else None


def _folder(name: str, path: str | None) -> Path | None:
    if path is not None and not Path(path).is_absolute():
        either = ", or an address" * (name == "witness")
        raise InputError(f"In a ledger's address, {name}= must be a folder's full path{either}.")
    return None if path is None else Path(path)


def parse_url(text: str) -> sa.URL:
    """SQLAlchemy would take an @ in the witness's address for the end of the ledger's password."""
    escaped = re.sub(r"[?&]witness=[^&]*", lambda found: found[0].replace("@", "%40"), text)
    return sa.make_url(escaped.strip())


def sqlite_url(file: Path) -> str:
    return sa.URL.create("sqlite", database=str(file)).render_as_string()


def anchored(text: str, folder: Path) -> str:
    """The address, with a SQLite file's path taken from this folder."""
    url = _url(text)
    if url.drivername != "sqlite":
        return text
    return url.set(database=str(folder / str(url.database))).render_as_string()


def _url(text: str) -> sa.URL:
    try:
        url = parse_url(text)
    except (sa.exc.ArgumentError, ValueError):
        url = None
    if url and url.drivername in POSTGRES and url.database:
        if re.search(r"=\w+://", f"{url.password} {url.database}"):
            raise InputError(
                "A ledger's address has another address in it. Name a witness as ?witness=ADDRESS, "
                "or after another option as &witness=ADDRESS."
            )
        # The rest of such a password would be taken for the host, and be shown.
        if "@" in f"{url.host}{url.database}":
            raise InputError("In a ledger's address, write a password's @ as %40.")
        return url.set(drivername="postgresql+psycopg")
    if url and url.drivername == "sqlite" and url.database not in (None, "", ":memory:"):
        return url
    # The text is not repeated, as it may hold a password.
    raise InputError(
        "A ledger's address must name a SQLite file, like sqlite:///ledger.db, or a PostgreSQL "
        "database, like postgresql://user@host/database."
    )
