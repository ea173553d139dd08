"""A ledger's address: its database, and the folders of the two files that are kept outside it."""

from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

from dpops.errors import InputError

_FOLDERS = ("witness", "keys")
_POSTGRES = ("postgres", "postgresql", "postgresql+psycopg", "postgresql+psycopg2")


@dataclass(frozen=True)
class Address:
    """`witness` and `keys` are None where the address leaves them to the default."""

    url: sa.URL
    witness: Path | None
    keys: Path | None

    @classmethod
    def parse(cls, text: str) -> "Address":
        url = _url(text)
        folders = {name: Path(str(url.query[name])) for name in _FOLDERS if name in url.query}
        for name, folder in folders.items():
            if not folder.is_absolute():
                raise InputError(f"In a ledger's address, {name}= must be a folder's full path.")
        url = url.difference_update_query(_FOLDERS)
        if url.drivername == "sqlite" and url.query:
            raise InputError("A SQLite ledger's address takes no option but witness= and keys=.")
        return cls(url, folders.get("witness"), folders.get("keys"))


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
        url = sa.make_url(text.strip())
    except (sa.exc.ArgumentError, ValueError):
        url = None
    if url and url.drivername in _POSTGRES and url.database:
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
