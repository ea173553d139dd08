"""A file in a bucket. The parts that are read are fetched once, and kept in memory alone."""

import io
from collections.abc import Callable
from itertools import groupby
from pathlib import PurePosixPath
from threading import Lock
from typing import Any, BinaryIO

from dpops.errors import InputError

_BLOCK = 2**18


class RemoteFile:
    """Has those members of `Path` that the readers use.

    Args:
        address: What messages call the file.
        path: The file's folders and name within its store.
        fetch: Returns the bytes from one offset to another, always of one version of the file.

    Attributes:
        failure: The error of a fetch that failed, which a reader may have replaced with its own.
    """

    def __init__(
        self, address: str, path: str, size: int, fetch: Callable[[int, int], bytes]
    ) -> None:
        self.path, self.size = PurePosixPath("/", path), size
        self.suffix = self.path.suffix
        self.failure: InputError | None = None
        self._address, self._fetch, self._lock = address, fetch, Lock()
        self._blocks: dict[int, memoryview] = {}

    def __str__(self) -> str:
        return self._address

    def open(self, mode: str = "rb") -> BinaryIO:
        return io.BufferedReader(_Cursor(self))

    def load(self, start: int, stop: int) -> range:
        """Fetch what is missing of these bytes in few requests, and return the blocks' numbers."""
        wanted = range(max(start, 0) // _BLOCK, -(-min(stop, self.size) // _BLOCK))
        with self._lock:
            runs = [
                list(run) for held, run in groupby(wanted, self._blocks.__contains__) if not held
            ]
            for run in runs:
                if self.failure:
                    raise self.failure
                try:
                    end = min((run[-1] + 1) * _BLOCK, self.size)
                    content = memoryview(self._fetch(run[0] * _BLOCK, end))
                except InputError as error:
                    self.failure = error
                    raise
                self._blocks |= {n: content[i * _BLOCK :][:_BLOCK] for i, n in enumerate(run)}
        return wanted

    def read_at(self, start: int, length: int) -> bytes:
        return b"".join(
            self._blocks[n][max(start - n * _BLOCK, 0) : start + length - n * _BLOCK]
            for n in self.load(start, start + length)
        )


class _Cursor(io.RawIOBase):
    def __init__(self, file: RemoteFile) -> None:
        self._file, self._at = file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = (0, self._at, self._file.size)[whence] + offset
        return self._at

    def readinto(self, buffer: Any) -> int:
        content = self._file.read_at(self._at, len(buffer))
        buffer[: len(content)] = content
        self._at += len(content)
        return len(content)
