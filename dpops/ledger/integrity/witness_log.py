"""The interface of the places that can keep a witness's text."""

from contextlib import AbstractContextManager
from typing import Protocol

from dpops.ledger.integrity.witness_lines import Text, WitnessHead


class Writer(Protocol):
    def reserve(self, size: int) -> None:
        """Fail now if the next `append` of this size would."""

    def append(self, lines: bytes) -> None:
        """Add the lines durably."""


class Log(Protocol):
    """One ledger's witness. Every failure is a `LedgerUnavailable`."""

    @property
    def place(self) -> str:
        """Where it is, for messages."""

    def start(self) -> None:
        """Make it ready for its first lines."""

    def retire(self) -> None:
        """Put its lines aside, so that it is empty and `is_retired`."""

    def is_retired(self) -> bool: ...

    def last(self) -> WitnessHead | None: ...

    def contents(self) -> AbstractContextManager[Text]: ...

    def writer(self) -> AbstractContextManager[Writer]:
        """Lines that are added must follow on from `last`, whatever other writers do meanwhile."""


class Store(Protocol):
    """A folder, a bucket or a database, with the witnesses of any number of ledgers."""

    @property
    def place(self) -> str: ...

    def identities(self) -> list[str]:
        """The ledgers that have a witness here."""

    def log(self, identity: str) -> Log: ...
