"""Lets DuckDB read bytes that Python holds or fetches, by a path, without a file on disk."""

import io
import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, BinaryIO

import duckdb
from fsspec import AbstractFileSystem

_PROTOCOL = "dpopsmemory"
_OPENERS: dict[str, Callable[[], BinaryIO]] = {}


@contextmanager
def memory_path(
    connection: duckdb.DuckDBPyConnection, opener: Callable[[], BinaryIO]
) -> Iterator[str]:
    """Yield a path at which the connection reads what `opener` opens."""
    if not connection.filesystem_is_registered(_PROTOCOL):
        connection.register_filesystem(_FileSystem())
    _OPENERS[name := secrets.token_hex(8)] = opener
    try:
        yield f"{_PROTOCOL}://{name}"
    finally:
        del _OPENERS[name]


class _FileSystem(AbstractFileSystem):  # type: ignore[misc]
    protocol = _PROTOCOL

    def _open(self, path: str, *_: Any, **__: Any) -> "_SharedFile":
        return _SharedFile(_OPENERS[self._strip_protocol(path)]())

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        size = self._open(path).seek(0, io.SEEK_END)
        return {"name": self._strip_protocol(path), "size": size, "type": "file"}

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(0, UTC)


class _SharedFile(io.IOBase):
    """A file on which one thread's `seek` holds for that thread's next `read`.

    DuckDB's threads share one Python file, and each seeks and then reads with no lock between the
    two. With an ordinary file they would get each other's bytes, and could misread rows silently.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._lock = file, threading.Lock()
        self._sought: dict[int, int] = {}

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        with self._lock:
            at = self._sought[threading.get_ident()] = self._file.seek(offset, whence)
        return at

    def read(self, size: int = -1) -> bytes:
        with self._lock:
            if threading.get_ident() in self._sought:
                self._file.seek(self._sought.pop(threading.get_ident()))
            else:  # The file is being read straight through, by threads that take turns.
                self._sought.clear()
            return self._file.read(size)
