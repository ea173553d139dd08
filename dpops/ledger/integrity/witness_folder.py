"""Witnesses as files in a folder, whose writers take turns by `flock`.

New lines are written over whatever follows the last link. A file never shrinks, as readers map it
without a lock.
"""

import fcntl
import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from dpops.errors import LedgerUnavailable
from dpops.ledger.integrity.witness_lines import Text, WitnessHead, last_seen


@dataclass(frozen=True)
class FolderStore:
    """A machine's own folder is `private`. One that an address names may have to be shared."""

    folder: Path
    private: bool

    @property
    def place(self) -> str:
        return str(self.folder.resolve())

    def identities(self) -> list[str]:
        return [file.stem for file in sorted(self.folder.glob("*.witness"))]

    def log(self, identity: str) -> "FileLog":
        return FileLog(self.folder / f"{identity}.witness", self.private)


@dataclass(frozen=True)
class FileLog:
    file: Path
    private: bool

    @property
    def place(self) -> str:
        return str(self.file)

    def start(self) -> None:
        with self.plain_errors():
            self.file.parent.mkdir(0o700 if self.private else 0o777, parents=True, exist_ok=True)
            self.file.touch()

    def retire(self) -> None:
        with self.plain_errors():
            if self.file.exists():
                self.file.rename(self.file.with_suffix(".moved"))

    def is_retired(self) -> bool:
        with self.plain_errors():
            return self.file.with_suffix(".moved").exists() and not self.file.exists()

    def last(self) -> WitnessHead | None:
        with self.contents() as text:
            return last_seen(text)

    @contextmanager
    def contents(self) -> Iterator[Text]:
        with self.plain_errors():
            if not self.file.exists() or not self.file.stat().st_size:
                yield b""
                return
            with (
                self.file.open("rb") as file,
                mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text,
            ):
                yield text

    @contextmanager
    def writer(self) -> Iterator["_FileWriter"]:
        with self.plain_errors():
            file = self.file.open("r+b", buffering=0)
        with file:
            with self.plain_errors():
                fcntl.flock(file, fcntl.LOCK_EX)
            yield _FileWriter(self, file)

    @contextmanager
    def plain_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise LedgerUnavailable(
                f"The ledger's witness at {self.file} cannot be used: {error.strerror}.\n"
                "  Mend that, or move it and name its folder with ?witness= in the address."
            ) from None


@dataclass(frozen=True)
class _FileWriter:
    log: FileLog
    file: BinaryIO

    def reserve(self, size: int) -> None:
        self._write(b" " * size)

    def append(self, lines: bytes) -> None:
        self._write(lines)
        with self.log.plain_errors():
            os.fsync(self.file.fileno())

    def _write(self, content: bytes) -> None:
        with self.log.plain_errors():
            self.file.seek(seen.end if (seen := self.log.last()) else 0)
            while content:
                content = content[self.file.write(content) :]
