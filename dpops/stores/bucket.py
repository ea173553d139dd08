"""A place in a bucket, or at any other fsspec address."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from dpops import extras
from dpops.errors import InputError
from dpops.stores.login import NO_LOGIN, Login, refuse_credential

# A request that gets no answer fails within about half a minute, which is less than another writer
# waits for the ledger's lock.
TIMEOUT_SECONDS, _ATTEMPTS = 15, 2
_S3 = ("s3", "s3a")
_DISK_CACHES = {"simplecache", "filecache", "blockcache", "cached"}


@dataclass(frozen=True)
class Bucket:
    """Connects on first use, so that naming a place needs neither the network nor its client."""

    address: str
    login: Login = NO_LOGIN

    @property
    def fs(self) -> Any:
        return self._opened[0]

    @property
    def path(self) -> str:
        """The address as `fs` takes it."""
        return str(self._opened[1]).rstrip("/")

    def address_of(self, path: str) -> str:
        return str(self.fs.unstrip_protocol(path))

    def entries(self, folder: str) -> list[dict[str, Any]]:
        """What is directly in a folder, which is empty if it is not there.

        fsspec's own `glob` and `walk` skip a folder that they cannot list, as if it were empty.
        """
        with suppress(FileNotFoundError):
            found = self.fs.ls(folder, detail=True)
            # A console makes an empty object with the folder's own name.
            return [entry for entry in found if entry["name"].rstrip("/") != folder]
        return []

    def files_under(self, folder: str) -> list[dict[str, Any]]:
        found = []
        for entry in self.entries(folder):
            is_folder = entry["type"] == "directory"
            found += self.files_under(entry["name"].rstrip("/")) if is_folder else [entry]
        return found

    @cached_property
    def _opened(self) -> tuple[Any, str]:
        refuse_credential(self.address)
        if "://" not in self.address:
            raise InputError(f"{self.address} is not a whole address, like s3://bucket/folder.")
        protocols = [part.partition("://")[0] for part in self.address.split("::")]
        if _DISK_CACHES.intersection(protocols):
            raise InputError(f"{self.address} names a cache, which would put a copy on disk.")
        if is_s3 := protocols[-1] in _S3:
            extras.require("s3")
        else:
            host = urlsplit(self.address.split("::")[-1]).hostname
            self.login.refuse_other_host(host, required=True)
        options = _s3_options(self.login) if is_s3 else _other_options(self.login)
        options["use_listings_cache"] = False
        if protocols == ["file"]:
            options["auto_mkdir"] = True
        try:
            from fsspec.core import url_to_fs

            chained = {protocols[-1]: options} if len(protocols) > 1 else options
            fs, path = url_to_fs(self.address, **chained)
        except (ImportError, ValueError) as error:
            hint = " A database needs --table, or url and table in [data]." * isinstance(
                error, ValueError
            )
            raise InputError(
                f"Cannot use {self.address}: {self.login.cause(error)}.{hint}"
            ) from None
        if protocols[0] in _S3:
            fs.retries = 1  # botocore retries too, and the two numbers would multiply.
        return fs, path


def _s3_options(login: Login) -> dict[str, Any]:
    """Read the fields as Airflow's Amazon provider does."""
    extra = login.extra
    if extra.get("role_arn"):
        raise InputError(
            "dpops does not assume the role_arn of a connection. Give the role to the workers, or "
            "name a\n  profile_name that assumes it."
        )
    client = {name: extra[name] for name in ("region_name", "verify") if name in extra}
    config = {"read_timeout": TIMEOUT_SECONDS, "retries": {"total_max_attempts": _ATTEMPTS}}
    options = {
        "key": login.username or extra.get("aws_access_key_id"),
        "secret": login.password or extra.get("aws_secret_access_key"),
        "token": extra.get("aws_session_token"),
        "endpoint_url": extra.get("endpoint_url"),
        "profile": extra.get("profile_name"),
        "client_kwargs": client,
        "config_kwargs": config | extra.get("config_kwargs", {}),
    }
    return {name: value for name, value in options.items() if value}


def _other_options(login: Login) -> dict[str, Any]:
    named = {"username": login.username, "password": login.password}
    return {**{name: value for name, value in named.items() if value}, **login.extra}
