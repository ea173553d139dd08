"""The `dpops` connection: a ledger's address, with its credentials kept apart."""

from typing import TYPE_CHECKING

from airflow.sdk import BaseHook
from airflow.sdk.log import mask_secret

from dpops.airflow.provider import LEDGER_EXAMPLE
from dpops.errors import DpopsError, InputError

if TYPE_CHECKING:
    from airflow.sdk import Connection
    from sqlalchemy import URL

    from dpops.ledger.ledger import Ledger
    from dpops.project.project import Project


class DpopsHook(BaseHook):
    conn_name_attr = "dpops_conn_id"
    default_conn_name = "dpops_default"
    conn_type = "dpops"
    hook_name = "dpops ledger"

    def __init__(self, dpops_conn_id: str = default_conn_name) -> None:
        super().__init__()
        self.dpops_conn_id = dpops_conn_id

    def ledger_url(self) -> str:
        """The address with the connection's login and password in it. Never log it."""
        connection = self.get_connection(self.dpops_conn_id)
        url = self._typed_url(connection)
        if exposure := self._exposure(url):
            self.log.warning("%s", exposure)
        url = url.set(username=connection.login or None, password=connection.password or None)
        return url.render_as_string(hide_password=False)

    def _typed_url(self, connection: "Connection") -> "URL":
        from sqlalchemy import exc, make_url

        try:
            url = make_url(connection.extra_dejson.get("ledger", ""))
        except (exc.ArgumentError, ValueError):
            raise InputError(
                f'The connection "{self.dpops_conn_id}" needs a Ledger URL (the extra "ledger"), '
                f"such as {LEDGER_EXAMPLE}"
            ) from None
        for password in _passwords_in(url):
            mask_secret(password)
        return url

    def _exposure(self, url: "URL") -> str | None:
        """A warning, if the URL holds a password: Airflow hides only the Password field."""
        if not _passwords_in(url):
            return None
        return (
            f'The Ledger URL of the connection "{self.dpops_conn_id}" holds a password, which '
            "Airflow shows to all who may read connections.\n"
            "  Change the password, put it in the Password field, and take it out of the URL."
        )

    def get_conn(self) -> "Ledger":
        from dpops.ledger.ledger import Ledger

        return Ledger.open(self.ledger_url())

    def test_connection(self) -> tuple[bool, str]:
        from dpops.ledger.ledger import database_of

        try:
            if exposure := self._exposure(self._typed_url(self.get_connection(self.dpops_conn_id))):
                return False, exposure
            ledger = self.get_conn()
            # A ledger that has moved, or is behind its witness, opens but cannot be read.
            with database_of(ledger).read():
                return True, f"Found the ledger {ledger.identity}."
        except DpopsError as error:
            return False, str(error)


def _passwords_in(url: "URL") -> list[str]:
    return [word for word in (url.password, *url.normalized_query.get("password", ())) if word]


def ledger_url(conn_id: str | None) -> str | None:
    """With no connection, the project file or DPOPS_LEDGER says where the ledger is."""
    return DpopsHook(conn_id).ledger_url() if conn_id else None


def load_project(file: str, conn_id: str | None) -> "Project":
    from dpops.project.project import Project

    return Project.load(file, ledger_url(conn_id))
