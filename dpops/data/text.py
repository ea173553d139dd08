"""A text file line by line: where its header is, and on which line a fault lies.

DuckDB reads the rows, but its errors quote the offending line, and its line numbers leave out
line breaks within quotes. This slower reader is asked for the header and when something is wrong.
"""

import csv
import gzip
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dpops.errors import InputError

SEPARATORS = ",\t;|"
LONGEST_LINE = 2_000_000

# Latin-1 leaves out 0x80 to 0x9F, so a file that has them is in some other encoding.
_UNDECODED = {"latin-1": "[\x80-\x9f]", "utf-8": "[\udc80-\udcff]", "utf-16": "[\ud800-\udfff]"}
_ENCODINGS = 'Save the file as UTF-8, or set [data] encoding to "utf-8", "latin-1" or "utf-16".'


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
        opener: Any = gzip.open if self.is_gzip else open
        codec = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        line = 1
        try:
            with opener(self.file, "rt", encoding=codec, errors="surrogateescape") as text:
                reader = csv.reader(
                    text, delimiter=self.separator, skipinitialspace=padded, strict=strict
                )
                for cells in reader:
                    yield line, cells
                    line = reader.line_num + 1
        except csv.Error:
            if strict:
                raise self._at(
                    line, "has a quote that is not closed, or not doubled inside a quoted cell."
                ) from None
        except UnicodeError:
            raise InputError(f"{self.file} is not {self.encoding} text. {_ENCODINGS}") from None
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
                raise self._at(line, f"is not {self.encoding} text. {_ENCODINGS}")
            if len(whole) > LONGEST_LINE:
                raise self._at(line, f"is longer than the limit of {LONGEST_LINE:,} bytes.")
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

    def _at(self, line: int, fault: str) -> InputError:
        return InputError(f"{self.file}, line {line}, {fault}")
