"""Credentials for a store, and the rule that keeps them out of addresses and messages."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from dpops.errors import DpopsError, InputError, StoreUnavailable

PASSWORD_VARIABLE = "DPOPS_DATA_PASSWORD"
# A password as SQLAlchemy finds one. Elsewhere, digits and a slash after the colon are a port.
_DATABASE_PASSWORD = re.compile(r"://[^/:]*:([^@]*)@")
_PASSWORD = re.compile(r"://[^/:]*:(?!\d+/|:\w+://)([^@]*)@")
_TOKEN_AS_USER = re.compile(r"\bhttps?://([^/:]*)@", re.IGNORECASE)
_SECRET_NAME = r"passw(?:or)?d|pwd|passphrase|secret|token|sig(?:nature)?|credential|(?<!ssl)key"
_SECRET_OPTION = re.compile(rf"[?&;=][\s+]*[\w-]*(?:{_SECRET_NAME})s?=([^&;]*)", re.IGNORECASE)


@dataclass(frozen=True, repr=False)
class Login:
    """The fields of an Airflow connection. With none, a store's client looks in its usual places.

    Attributes:
        host: The server that the credentials are meant for, if the connection names one.
    """

    username: str | None = None
    password: str | None = None
    host: str | None = None
    extra: Mapping[str, Any] = field(default_factory=dict)

    @property
    def secrets(self) -> list[str]:
        hidden = (v for name, v in self.extra.items() if re.search(_SECRET_NAME, name.lower()))
        return [word for word in (self.password, *hidden) if word and isinstance(word, str)]

    def refuse_other_host(self, host: str | None, *, required: bool = False) -> None:
        """Keep an edit of the project file from sending the credentials to another server."""
        meant = self.host and urlsplit(self.host if "://" in self.host else f"//{self.host}")
        if required and self.password and not meant:
            raise InputError(f'The connection must name the host "{host}" to be used for it.')
        if meant and meant.hostname and meant.hostname != (host or "").lower():
            raise InputError(
                f'The connection is for the host "{meant.hostname}", and the address names '
                f'"{host}". Make them agree.'
            )

    def cause(self, error: BaseException) -> str:
        """The first line of a client's error, without any secret."""
        text = str(getattr(error, "orig", error))  # SQLAlchemy adds the statement's values.
        for secret in self.secrets:
            text = text.replace(secret, "***").replace(quote(secret, safe=""), "***")
        return text.strip().partition("\n")[0].rstrip(".")[:300] or type(error).__name__

    @contextmanager
    def explained(self, doing: str) -> Iterator[None]:
        """Turn a client's error into `StoreUnavailable`. Clients share no base class of errors."""
        try:
            yield
        except DpopsError:
            raise
        except Exception as error:
            raise StoreUnavailable(
                f"Cannot {doing}: {self.cause(error)}.\n"
                "  Check the address, the server and the credentials, and try again. That costs "
                "no budget."
            ) from None


NO_LOGIN = Login()


def passwords_in(address: str, *, of_database: bool = False) -> list[str]:
    """The secrets in an address: a password before its @, and options such as token=."""
    passwords = (_DATABASE_PASSWORD if of_database else _PASSWORD).findall(address)
    return [*passwords, *_TOKEN_AS_USER.findall(address), *_SECRET_OPTION.findall(unquote(address))]


CREDENTIAL_IN_ADDRESS = (
    "holds a password or another credential. Take it out, and give it in an Airflow connection or "
    f"in the environment, such as in {PASSWORD_VARIABLE} for the data's database"
)


def refuse_credential(address: str, *, of_database: bool = False) -> None:
    """Addresses are shown in messages and kept in the ledger, so they must hold no secret."""
    if passwords_in(address, of_database=of_database):
        raise InputError(f"The address {CREDENTIAL_IN_ADDRESS}.")
