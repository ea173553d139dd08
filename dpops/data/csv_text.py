"""Reads a CSV or TSV file line by line, to find its header and the line number of an error.

DuckDB reads the rows, but its errors quote the offending line, and its line numbers leave out line
breaks within quotes. This slower reader is used only for the header and for diagnosis.
"""

import csv
import io
import lzma
import re
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from itertools import filterfalse, islice
from typing import Any

import duckdb

from dpops.data import streams
from dpops.errors import InputError
from dpops.sources.base import File

SEPARATORS = ",\t;|"
LONGEST_LINE = 2_000_000

# The encodings that DuckDB supports, each with a pattern for the characters that bad bytes become.
# Latin-1 leaves out 0x80 to 0x9F, so a file that has them is in some other encoding.
_UNDECODED = {"utf-8": "[\udc80-\udcff]", "utf-16": "[\ud800-\udfff]", "latin-1": "[\x80-\x9f]"}
_ENCODING_HINT = (
    "\n  Save the file as UTF-8, or name its encoding in [data] encoding (for `dpops new`, with\n"
    '  --encoding). Excel\'s plain "CSV" is Windows-1252 in Western Europe and the Americas:\n'
    '  write "windows-1252".'
)
_ESCAPE = re.compile(r'\\(["\\\r\n])')
_TOO_LONG = f"is longer than the limit of {LONGEST_LINE:,} bytes."


class _Undecodable(InputError):
    """The codec raised an error, instead of escaping the bytes that it could not decode."""


class BackslashEscapes(InputError):
    """A file escapes its quotes with backslashes, and the project file does not say so."""


@dataclass(frozen=True)
class TextFile:
    """A delimited text file, possibly compressed, and the settings with which to parse it."""

    file: File
    encoding: str
    separator: str
    backslash_escapes: bool = False

    @contextmanager
    def for_duckdb(self, connection: duckdb.DuckDBPyConnection) -> Iterator[dict[str, str]]:
        """Yield the path, encoding and compression with which one query can read the file.

        A file that DuckDB cannot decode by itself is converted to UTF-8 through a pipe.
        """
        compression = streams.COMPRESSIONS.get(self.file.suffix.lower(), ("none",))[0]
        readable = compression in ("none", "gzip") and self.encoding in _UNDECODED
        if readable and not self.backslash_escapes:
            with streams.duckdb_path(connection, self.file) as path:
                yield {"path": path, "encoding": self.encoding, "compression": compression}
            return
        with self._open(newline="") as text, streams.piped(self._lines(text)) as path:
            yield {"path": path, "encoding": "utf-8", "compression": "none"}

    def refuse_other_formats(self) -> None:
        """Raise if the file starts with the signature of a binary format."""
        with self._open() as text:
            streams.refuse_other_formats(self.file, text.buffer.read(16))

    def records(
        self, *, strict: bool = False, padded: bool = True
    ) -> Iterator[tuple[int, list[str]]]:
        """Yield each record's first line number and its cells. An empty line has no cells.

        Args:
            strict: Raise InputError at malformed quoting, instead of tolerating it.
            padded: Ignore spaces after a separator.
        """
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
        line = 1
        try:
            with self._open() as text:
                lines = self._lines(text)
                reader = csv.reader(
                    lines, delimiter=self.separator, skipinitialspace=padded, strict=strict
                )
                for cells in reader:
                    yield line, cells
                    line = reader.line_num + 1
        except csv.Error:
            if strict:
                raise self._misquoted(
                    line, "has a quote that is not closed, or not doubled inside a quoted cell."
                ) from None

    def refuse_long_lines(self) -> None:
        """Raise if a line exceeds the limit. DuckDB would silently skip a very long one."""
        # A line over the limit spans a whole chunk, even at four bytes a character.
        size = LONGEST_LINE // 8
        with self._open() as text:
            if all(
                "\n" in chunk or len(chunk) < size for chunk in iter(lambda: text.read(size), "")
            ):
                return
        with self._open() as text:
            deque(self._lines(text), maxlen=0)

    def has_uniform_line_endings(self, lines: int) -> bool:
        """Whether the first lines all have the same line ending."""
        with self._open(newline="") as text:
            head = islice(self._lines(text), lines)
            return len({line[len(line.rstrip("\r\n")) :] for line in head}) == 1

    def _lines(self, text: Any) -> Iterator[str]:
        """Yield the lines in standard CSV quoting, never reading more of one than the limit."""
        for number, line in enumerate(iter(lambda: text.readline(LONGEST_LINE + 1), ""), 1):
            if _too_long(line):
                raise self._at(number, _TOO_LONG)
            yield _ESCAPE.sub(_unescaped, line) if self.backslash_escapes else line

    @contextmanager
    def _open(self, newline: str | None = None) -> Iterator[Any]:
        compression, opener = streams.COMPRESSIONS.get(
            self.file.suffix.lower(), ("text", nullcontext)
        )
        codec = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        try:
            with (
                self.file.open("rb") as stored,
                opener(stored) as content,
                io.TextIOWrapper(content, codec, "surrogateescape", newline) as text,
            ):
                yield text
        except UnicodeError:
            raise _Undecodable(
                f"{self.file} is not {self.encoding} text.{_ENCODING_HINT}"
            ) from None
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            # gzip and bz2 report damage as an OSError without a system error message.
            if isinstance(error, OSError) and error.strerror:
                raise InputError(f"Cannot read {self.file}: {error.strerror}.") from None
            raise InputError(
                f"{self.file} is not a whole {compression} file. Copy it again."
            ) from None

    def refuse_faults(self, header_line: int, fewest: int, most: int) -> None:
        """Raise at the first record that is malformed, or has too few or too many cells."""
        undecoded = re.compile(_UNDECODED.get(self.encoding, _UNDECODED["utf-16"]))
        for line, cells in self.records(strict=True):
            whole = "".join(cells)
            if undecoded.search(whole):
                raise self._at(line, f"is not {self.encoding} text.{_ENCODING_HINT}")
            if _too_long(whole):
                raise self._at(line, _TOO_LONG)
            if line <= header_line or not whole.strip():
                continue
            if len(cells) < fewest:
                raise self._at(line, "has fewer cells than the header. Was the file cut short?")
            if "".join(cells[most:]).strip():
                raise self._misquoted(
                    line, "has more cells than the header. Quote a cell that holds the separator."
                )

        # DuckDB skips one space before a quote but not two, so refuse rows that this affects.
        for (line, cells), (_, bare) in zip(
            self.records(), self.records(padded=False), strict=False
        ):
            if line > header_line and len(cells) != len(bare):
                raise self._at(line, "has a space before an opening quote. Remove the space.")

    def find_overflow(self, header_line: int, most: int) -> int | None:
        """Find the first multi-line record with more than `most` cells, and return its line.

        Empty cells count too.
        """
        for line, cells in self.records():
            if line > header_line and len(cells) > most and re.search("[\r\n]", "".join(cells)):
                return line
        return None

    def _misquoted(self, line: int, fault: str) -> InputError:
        """Build the error for a quoting fault, or BackslashEscapes if that would explain it."""
        with self._open() as text:
            escaped = '\\"' in "".join(islice(self._lines(text), line - 1, line))
        if self.backslash_escapes or not escaped:
            return self._at(line, fault)
        return BackslashEscapes(
            f"{self.file}, line {line}, has a backslash before a quote, as MySQL and Spark write "
            "it.\n  If all the files are written so, set [data] backslash_escapes = true."
        )

    def _at(self, line: int, fault: str) -> InputError:
        return InputError(f"{self.file}, line {line}, {fault}")


def _unescaped(escape: re.Match[str]) -> str:
    """Convert a backslash escape to standard CSV, which doubles quotes and escapes nothing else."""
    return '""' if escape[1] == '"' else escape[1]


def _too_long(line: str) -> bool:
    return len(line) > LONGEST_LINE / 4 and len(line.encode(errors="replace")) > LONGEST_LINE


def decodes_beyond_ascii(file: File, encoding: str) -> bool | None:
    """Whether the file's non-ASCII text is valid in this encoding. None if it is all ASCII."""
    text_file, found = TextFile(file, encoding, ","), None
    with text_file._open() as text:
        for line in filterfalse(str.isascii, text_file._lines(text)):
            if re.search(_UNDECODED[encoding], line):
                return False
            found = True
    return found


def guess_encoding(file: File) -> str | None:
    """Return the first encoding that decodes the file, for `dpops new`. None if it is all ASCII."""
    TextFile(file, "utf-8", ",").refuse_other_formats()
    for encoding in _UNDECODED:
        with suppress(_Undecodable):
            if (decodes := decodes_beyond_ascii(file, encoding)) is not False:
                return encoding if decodes or encoding == "utf-16" else None
    raise InputError(f"{file} is not UTF-8, UTF-16 or Latin-1 text.{_ENCODING_HINT}")
