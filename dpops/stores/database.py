"""Opens a database that holds a project's rows, by its SQLAlchemy address."""

import os
import re
from pathlib import Path

import sqlalchemy as sa

from dpops import extras
from dpops.errors import InputError
from dpops.stores.login import PASSWORD_VARIABLE, Login, refuse_credential

POSTGRES = ("postgres", "postgresql", "postgresql+psycopg", "postgresql+psycopg2")
# Keepalives end a wait for a server that has gone, and leave a slow query alone.
_POSTGRES_DEFAULTS = {
    "connect_timeout": "10",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
}


def parse_url(text: str) -> sa.URL:
    refuse_credential(text, of_database=True)
    try:
        return sa.make_url(text.strip())
    except (sa.exc.ArgumentError, ValueError):
        raise InputError(
            "A database's address must be like postgresql://reader@host/database."
        ) from None


def data_login(given: Login) -> Login:
    """The connection's login, or else the password in the environment."""
    password = given.password or os.environ.get(PASSWORD_VARIABLE)
    return Login(given.username, password, given.host)


def with_login(url: sa.URL, login: Login) -> sa.URL:
    # libpq prefers these options to the host before the path.
    options = [host for name in ("host", "hostaddr") for host in url.normalized_query.get(name, ())]
    for host in options or [url.host or ""]:
        login.refuse_other_host(re.sub(r"^([^:]*):\d+$", r"\1", host))
    return url.set(username=login.username or None, password=login.password or None)


def open_engine(text: str, login: Login, folder: Path) -> sa.Engine:
    """Make an engine that keeps no connection. A SQLite file's path is taken from `folder`."""
    url = parse_url(text)
    if url.get_backend_name() == "sqlite":
        # SQLite would make an empty database of a name that is mistyped.
        if not (file := folder / (url.database or "")).is_file():
            raise InputError(f"There is no database at {file}.")
        url = url.set(database=str(file))
    else:
        url = with_login(url, login)
    if url.drivername in POSTGRES:
        extras.require("postgres")
        query = {**_POSTGRES_DEFAULTS, **url.query, "client_encoding": "utf8"}
        url = url.set(drivername="postgresql+psycopg", query=query)
    try:
        return sa.create_engine(url, poolclass=sa.NullPool)
    except (ImportError, sa.exc.ArgumentError) as error:
        raise InputError(
            f"Cannot use {text}: {login.cause(error)}.\n"
            "  Install the SQLAlchemy driver of that database."
        ) from None
