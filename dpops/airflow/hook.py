"""The `dpops` connection: a ledger's address, with its credentials kept apart."""

from typing import TYPE_CHECKING

from airflow.sdk import BaseHook

from dpops.airflow.provider import LEDGER_EXAMPLE
from dpops.errors import DpopsError, InputError

if TYPE_CHECKING:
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
        from sqlalchemy import exc, make_url

        connection = self.get_connection(self.dpops_conn_id)
        try:
            url = make_url(connection.extra_dejson.get("ledger", ""))
        except (exc.ArgumentError, ValueError):
            raise InputError(
                f'The connection "{self.dpops_conn_id}" needs a Ledger URL (the extra "ledger"), '
                f"such as {LEDGER_EXAMPLE}"
            ) from None
        url = url.set(username=connection.login or None, password=connection.password or None)
        return url.render_as_string(hide_password=False)

    def get_conn(self) -> "Ledger":
        from dpops.ledger.ledger import Ledger

        return Ledger.open(self.ledger_url())

    def test_connection(self) -> tuple[bool, str]:
        from dpops.ledger.ledger import database_of

        try:
            ledger = self.get_conn()
            # A ledger that has moved, or is behind its witness, opens but cannot be read.
            with database_of(ledger).read():
                return True, f"Found the ledger {ledger.identity}."
        except DpopsError as error:
            return False, str(error)


def ledger_url(conn_id: str | None) -> str | None:
    """With no connection, the project file or DPOPS_LEDGER says where the ledger is."""
    return DpopsHook(conn_id).ledger_url() if conn_id else None


def load_project(file: str, conn_id: str | None) -> "Project":
    from dpops.project.project import Project

    return Project.load(file, ledger_url(conn_id))
