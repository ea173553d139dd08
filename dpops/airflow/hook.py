"""The `dpops` connection type, which stores a ledger's URL apart from its credentials."""

import json
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseHook
from airflow.sdk.log import mask_secret

from dpops.airflow.provider import LEDGER_EXAMPLE
from dpops.errors import DpopsError, InputError
from dpops.stores.login import Login, passwords_in

if TYPE_CHECKING:
    from airflow.sdk import Connection
    from sqlalchemy import URL

    from dpops.ledger.ledger import Ledger
    from dpops.project.project import Project


class DpopsHook(BaseHook):
    """Opens the ledger that an Airflow connection of type `dpops` names.

    Args:
        dpops_conn_id: The connection's id. Its extra "ledger" holds the ledger's URL. The extras
            "witness_conn_id" and "key_conn_id" may name the connections that hold the witness's
            credentials and, as a password, the key.
    """

    conn_name_attr = "dpops_conn_id"
    default_conn_name = "dpops_default"
    conn_type = "dpops"
    hook_name = "dpops ledger"

    def __init__(self, dpops_conn_id: str = default_conn_name) -> None:
        super().__init__()
        self.dpops_conn_id = dpops_conn_id

    def ledger_url(self) -> str:
        """Build the ledger's URL from the connection.

        Returns:
            The URL, with the key and the credentials of the ledger and its witness. Never log it.

        Raises:
            InputError: If the connection has no valid Ledger URL.
        """
        connection = self.get_connection(self.dpops_conn_id)
        url = self._stored_url(connection)
        if warning := self._password_warning(url):
            self.log.warning("%s", warning)
        url = url.set(username=connection.login or None, password=connection.password or None)
        extra = connection.extra_dejson
        if conn_id := extra.get("witness_conn_id"):
            url = url.update_query_dict({"witness_login": json.dumps(login_fields(conn_id))})
        if conn_id := extra.get("key_conn_id"):
            if not (key := login_fields(conn_id)["password"]):
                raise InputError(f'The connection "{conn_id}" needs the key as its Password.')
            url = url.update_query_dict({"key": key})
        return url.render_as_string(hide_password=False)

    def _stored_url(self, connection: "Connection") -> "URL":
        from sqlalchemy import exc

        from dpops.ledger.backends.address import parse_url

        try:
            url = parse_url(connection.extra_dejson.get("ledger", ""))
        except (exc.ArgumentError, ValueError):
            raise InputError(
                f'The connection "{self.dpops_conn_id}" needs a Ledger URL (the extra "ledger"), '
                f"such as {LEDGER_EXAMPLE}"
            ) from None
        for password in _passwords_in(url):
            mask_secret(password)
        return url

    def _password_warning(self, url: "URL") -> str | None:
        """Return a warning if the URL has a password. Airflow hides only the Password field."""
        if not _passwords_in(url):
            return None
        return (
            f'The Ledger URL of the connection "{self.dpops_conn_id}" holds a password, which '
            "Airflow shows to all who may read connections.\n"
            "  Change the password, put it in the Password field, and take it out of the URL."
        )

    def get_conn(self) -> "Ledger":
        """Open the ledger.

        Returns:
            The `Ledger` that the connection names.

        Raises:
            InputError: If the connection has no valid Ledger URL.
            LedgerError: If the ledger cannot be opened.
        """
        from dpops.ledger.ledger import Ledger

        return Ledger.open(self.ledger_url())

    def test_connection(self) -> tuple[bool, str]:
        """Check that the ledger can be read and that its URL contains no password.

        Returns:
            Whether the test passed, and a message for Airflow's UI.
        """
        from dpops.ledger.ledger import database_of

        try:
            if warning := self._password_warning(
                self._stored_url(self.get_connection(self.dpops_conn_id))
            ):
                return False, warning
            ledger = self.get_conn()
            # A ledger that has moved, or is behind its witness, opens but cannot be read.
            with database_of(ledger).read():
                return True, f"Found the ledger {ledger.identity}."
        except DpopsError as error:
            return False, str(error)


def _passwords_in(url: "URL") -> list[str]:
    query = url.normalized_query
    of_witness = [
        word
        for address in query.get("witness", ())
        for word in passwords_in(address, of_database=True)
    ]
    words = (url.password, *query.get("password", ()), *query.get("key", ()), *of_witness)
    return [word for word in words if word]


def login_fields(conn_id: str) -> dict[str, Any]:
    """A connection of any type as the fields of a `Login`. Its secrets are masked in logs."""
    connection = BaseHook.get_connection(conn_id)
    fields: dict[str, Any] = {
        "username": connection.login,
        "password": connection.password,
        "host": connection.host,
        "extra": connection.extra_dejson,
    }
    for secret in Login(**fields).secrets:
        mask_secret(secret)
    return fields


def ledger_url(conn_id: str | None) -> str | None:
    """Return a connection's ledger URL, or None to use the project file or DPOPS_LEDGER."""
    return DpopsHook(conn_id).ledger_url() if conn_id else None


def load_project(file: str, conn_id: str | None) -> "Project":
    """Load a project file, using the connection's ledger if `conn_id` is given."""
    from dpops.project.project import Project

    return Project.load(file, ledger_url(conn_id))
