"""Where the secret is kept under which people's ids and deliveries are hashed."""

import os
import re
import secrets
from dataclasses import dataclass, field
from pathlib import Path

from dpops.errors import InputError

KEY_VARIABLE = "DPOPS_KEY"


@dataclass(frozen=True)
class KeyFile:
    """A key that dpops makes when it first needs one."""

    file: Path

    @property
    def place(self) -> str:
        return str(self.file)

    def read(self, *, create: bool = False) -> bytes:
        """Raises `OSError` if the file cannot be read, and `ValueError` if it is damaged."""
        if create and not self.file.exists():
            self.write(secrets.token_bytes(32))
        return bytes.fromhex(self.file.read_text(encoding="ascii"))

    def write(self, secret: bytes) -> None:
        self.file.parent.mkdir(parents=True, exist_ok=True)
        draft = self.file.with_suffix(".draft")
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as text:
            print(secret.hex(), file=text, flush=True)
            os.fsync(text.fileno())
        draft.rename(self.file)


@dataclass(frozen=True)
class GivenKey:
    """A key from a store of secrets, through the environment or an Airflow connection."""

    place: str
    text: str = field(repr=False)

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[0-9a-fA-F]{64}", self.text.strip()):
            raise InputError(
                f"The key in {self.place} must be 64 hexadecimal digits: the text of the ledger's "
                ".key file or,\n  for a ledger that has none, the output of `openssl rand -hex 32`."
            )

    def read(self, *, create: bool = False) -> bytes:
        return bytes.fromhex(self.text.strip())


Key = KeyFile | GivenKey


def read_if_present(key: Key, *, create: bool = False) -> bytes | None:
    try:
        return key.read(create=create) or None
    except (OSError, ValueError):
        return None
