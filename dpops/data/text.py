"""A text file line by line: where its header is, and on which line a fault lies.

DuckDB reads the rows, but its errors quote the offending line, and its line numbers leave out
line breaks within quotes. This slower reader is asked for the header and when something is wrong.
"""

import csv
import gzip
import re
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import filterfalse, islice
from pathlib import Path
from typing import Any, TextIO

from dpops.errors import InputError

SEPARATORS = ",\t;|"
LONGEST_LINE = 2_000_000

# Latin-1 leaves out 0x80 to 0x9F, so a file that has them is in some other encoding.
_UNDECODED = {"utf-8": "[\udc80-\udcff]", "utf-16": "[\ud800-\udfff]", "latin-1": "[\x80-\x9f]"}
_ENCODINGS = (
    '\n  Save the file as UTF-8, or set [data] encoding to "utf-8", "latin-1" or "utf-16".\n'
    '  Excel\'s plain "CSV" is Windows-1252, which is "latin-1" unless it has signs such as €,\n'
    '  long dashes or curly quotes. Those cannot be read: save it as "CSV UTF-8".'
)
_TOO_LONG = f"is longer than the limit of {LONGEST_LINE:,} bytes."


class _Undecodable(InputError):
    """The codec itself gave up."""


@dataclass(frozen=True)
class TextFile:
    file: Path
    encoding: str
    separator: str

    @property
    def is_gzip(self) -> bool:
        return self.file.suffix.lower() == ".gz"

    def records(
        self, *, strict: bool = False, padded: bool = True
    ) -> Iterator[tuple[int, list[str]]]:
        """Each record's first line and its cells. An empty line has no cells."""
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
                raise self._at(
                    line, "has a quote that is not closed, or not doubled inside a quoted cell."
                ) from None

    def refuse_long_lines(self) -> None:
        """DuckDB refuses a long line, but passes over a very long one in silence."""
        # A line over the limit covers a whole piece, even with four bytes to each letter.
        size = LONGEST_LINE // 8
        with self._open() as text:
            if all(
                "\n" in piece or len(piece) < size for piece in iter(lambda: text.read(size), "")
            ):
                return
        with self._open() as text:
            deque(self._lines(text), maxlen=0)

    def ends_evenly(self, lines: int) -> bool:
        """Whether the first lines all have the same line ending."""
        with self._open(newline="") as text:
            head = islice(self._lines(text), lines)
            return len({line[len(line.rstrip("\r\n")) :] for line in head}) == 1

    def _lines(self, text: TextIO) -> Iterator[str]:
        """No more of a line is ever held than the limit allows."""
        for number, line in enumerate(iter(lambda: text.readline(LONGEST_LINE + 1), ""), 1):
            if _too_long(line):
                raise self._at(number, _TOO_LONG)
            yield line

    @contextmanager
    def _open(self, newline: str | None = None) -> Iterator[TextIO]:
        opener: Any = gzip.open if self.is_gzip else open
        codec = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        try:
            with opener(
                self.file, "rt", encoding=codec, errors="surrogateescape", newline=newline
            ) as text:
                yield text
        except UnicodeError:
            raise _Undecodable(f"{self.file} is not {self.encoding} text.{_ENCODINGS}") from None
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise InputError(f"{self.file} is not a whole gzip file. Copy it again.") from None
        except OSError as error:
            raise InputError(f"Cannot read {self.file}: {error.strerror}.") from None

    def refuse_faults(self, header_line: int, fewest: int, most: int) -> None:
        """Raise at the first record that is no well-formed row with a fitting number of cells."""
        undecoded = re.compile(_UNDECODED[self.encoding])
        for line, cells in self.records(strict=True):
            whole = "".join(cells)
            if undecoded.search(whole):
                raise self._at(line, f"is not {self.encoding} text.{_ENCODINGS}")
            if _too_long(whole):
                raise self._at(line, _TOO_LONG)
            if line <= header_line or not whole.strip():
                continue
            if len(cells) < fewest:
                raise self._at(line, "has fewer cells than the header. Was the file cut short?")
            if "".join(cells[most:]).strip():
                raise self._at(
                    line, "has more cells than the header. Quote a cell that holds the separator."
                )

        # DuckDB lets one space before a quote pass and not two, so no row may hang on that.
        for (line, cells), (_, bare) in zip(
            self.records(), self.records(padded=False), strict=False
        ):
            if line > header_line and len(cells) != len(bare):
                raise self._at(line, "has a space before an opening quote. Remove the space.")

    def overflowing(self, header_line: int, most: int) -> int | None:
        """The first line of a record that spans lines and has cells to spare, even empty ones."""
        for line, cells in self.records():
            if line > header_line and len(cells) > most and re.search("[\r\n]", "".join(cells)):
                return line
        return None

    def _at(self, line: int, fault: str) -> InputError:
        return InputError(f"{self.file}, line {line}, {fault}")


def _too_long(line: str) -> bool:
    return len(line) > LONGEST_LINE / 4 and len(line.encode(errors="replace")) > LONGEST_LINE


def encoding_of(file: Path) -> str | None:
    """The first [data] encoding that fits, for a draft to propose. None if it is all ASCII."""
    for encoding, undecoded in _UNDECODED.items():
        text_file, found = TextFile(file, encoding, ","), None
        with suppress(_Undecodable), text_file._open() as text:
            for line in filterfalse(str.isascii, text_file._lines(text)):
                if re.search(undecoded, line):
                    break
                found = encoding
            else:
                return encoding if encoding == "utf-16" else found
    raise InputError(f"{file} is in no encoding that dpops reads.{_ENCODINGS}")
