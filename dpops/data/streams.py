"""Gets a file's bytes to DuckDB, through a pipe if it cannot decode them by itself."""

import bz2
import glob
import gzip
import lzma
import os
import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Event
from typing import Any

import duckdb

from dpops.errors import InputError
from dpops.sources.base import File

# For each file suffix, the name of the compression and the function that opens it.
COMPRESSIONS: dict[str, tuple[str, Any]] = {
    ".gz": ("gzip", gzip.open),
    ".bz2": ("bzip2", bz2.open),
    ".xz": ("xz", lzma.open),
}
_UNPACK = "Save or unpack it as CSV, TSV or Parquet."
# Magic bytes of other formats, with advice. They only explain errors and never choose a reader.
_NOT_TEXT = {
    rb"\x1f\x8b\x08": "is compressed with gzip. Rename it to end in .gz, or unpack it.",
    rb"BZh[1-9]1AY&SY": "is compressed with bzip2. Rename it to end in .bz2, or unpack it.",
    rb"\xfd7zXZ\x00": "is compressed with xz. Rename it to end in .xz, or unpack it.",
    rb"\x28\xb5\x2f\xfd": f"is compressed with Zstandard. {_UNPACK}",
    rb"PK\x03\x04": f"is a zip archive or a spreadsheet. {_UNPACK}",
    rb"\xd0\xcf\x11\xe0": f"is a spreadsheet. {_UNPACK}",
    rb"PAR1\x15": "is a Parquet file. Give it a name that ends in .parquet, not compressed.",
}


def refuse_other_formats(file: File, start: bytes) -> None:
    """Raise if the bytes that should start a text file are those of another format."""
    for signature, cause in _NOT_TEXT.items():
        if re.match(signature, start):
            raise InputError(f"{file} {cause}")


@contextmanager
def piped(lines: Iterable[str]) -> Iterator[str]:
    """Yield a path from which the lines can be read once, as UTF-8. No row is written to disk.

    An error in producing the lines is raised when the context exits, since to the reader it looks
    like the end of the file.
    """
    read_end, write_end = os.pipe()
    stop = Event()

    def write_lines() -> None:
        # Undecodable bytes stay invalid, so the reader refuses it.
        with open(write_end, "w", encoding="utf-8", errors="surrogatepass", newline="") as pipe:
            for line in lines:
                if stop.is_set():
                    return
                pipe.write(line)

    with open(read_end, "rb") as rest, ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write_lines)
        try:
            yield f"/dev/fd/{read_end}"
        finally:
            # A reader that stopped early leaves the writer waiting on a full pipe.
            stop.set()
            rest.read()
        writing.result()


@contextmanager
def duckdb_path(connection: duckdb.DuckDBPyConnection, file: File) -> Iterator[str]:
    """Yield the path by which DuckDB reads a file as it is."""
    if isinstance(file, Path):
        yield glob.escape(str(file))
        return
    from dpops.data.memory_files import memory_path

    try:
        with memory_path(connection, file.open) as path:
            yield path
    finally:
        if file.failure:
            raise file.failure from None
