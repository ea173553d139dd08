"""Lets DuckDB read bytes that Python holds or fetches, by a path, without a file on disk."""

import io
import secrets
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

    def _open(self, path: str, *_: Any, **__: Any) -> BinaryIO:
        return _OPENERS[self._strip_protocol(path)]()

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        size = self._open(path).seek(0, io.SEEK_END)
        return {"name": self._strip_protocol(path), "size": size, "type": "file"}

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(0, UTC)
