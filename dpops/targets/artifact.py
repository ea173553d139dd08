"""An exported model as bytes: its digest, and the archive that the ledger keeps."""

import hashlib
import io
import os
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from dpops.errors import InputError
from dpops.ledger.tables import ModelRow

MAX_WEIGHTS = 50_000_000
# Says what an export is, and how it reads its columns.
NOTES = "assets.extra/dpops.json"
# The rows in a synthetic table's export.
SYNTHETIC_ROWS = "dpops-rows.csv"


@dataclass(frozen=True)
class Artifact:
    digest: str
    archive: bytes

    @classmethod
    def from_row(cls, model: ModelRow) -> "Artifact":
        return cls(model.digest, model.archive)

    @classmethod
    def from_files(cls, files: Mapping[str, bytes]) -> "Artifact":
        """From each file's content, by its relative path."""
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name in sorted(files):
                archive.writestr(name, files[name])
        return cls(files_digest(files), buffer.getvalue())

    @classmethod
    def from_folder(cls, folder: Path) -> "Artifact":
        return cls.from_files({name: file.read_bytes() for name, file in _files(folder)})

    def files(self) -> dict[str, bytes]:
        """The model's files in memory, once they are known to be the ones the digest names."""
        try:
            with zipfile.ZipFile(io.BytesIO(self.archive)) as archive:
                files = {name: archive.read(name) for name in archive.namelist()}
        except (zipfile.BadZipFile, zlib.error):
            raise self._damaged() from None
        if files_digest(files) != self.digest:
            raise self._damaged()
        return files

    def unpack(self, folder: Path) -> None:
        """Write the model's files, and make sure that they are the ones the digest names."""
        try:
            with zipfile.ZipFile(io.BytesIO(self.archive)) as archive:
                archive.extractall(folder)
            whole = folder_digest(folder) == self.digest
        except (zipfile.BadZipFile, zlib.error):
            whole = False
        except OSError as error:
            raise InputError(
                f"Cannot write the model to {folder}: {error.strerror}.\n"
                "  Make room there and try again; that costs no budget."
            ) from None
        if not whole:
            raise self._damaged()

    def _damaged(self) -> InputError:
        return InputError(
            f"The ledger's copy of model {self.digest[:12]} is damaged. "
            "Restore the ledger from a backup."
        )


def latest_version(folder: Path) -> Path:
    """The highest numbered version in a folder or, if it has none, the folder itself."""
    versions = [found for found in folder.glob("*") if found.name.isdecimal() and found.is_dir()]
    return max(versions, key=lambda version: int(version.name), default=folder)


def folder_digest(folder: Path) -> str:
    """SHA-256 of the lines "<file's SHA-256>  <relative path>", in order of path."""
    digests = []
    for name, file in _files(folder):
        with file.open("rb") as content:
            digests.append((name, hashlib.file_digest(content, "sha256").hexdigest()))
    return _digest_of_lines(digests)


def files_digest(files: Mapping[str, bytes]) -> str:
    return _digest_of_lines((name, hashlib.sha256(files[name]).hexdigest()) for name in files)


def _digest_of_lines(digests: Iterable[tuple[str, str]]) -> str:
    lines = "".join(f"{digest}  {name}\n" for name, digest in sorted(digests))
    return hashlib.sha256(os.fsencode(lines)).hexdigest()


def _files(folder: Path) -> list[tuple[str, Path]]:
    # Links are followed because whatever loads the model follows them too.
    walk = os.walk(folder, followlinks=True)
    files = [Path(parent, name) for parent, _, names in walk for name in names]
    return sorted((file.relative_to(folder).as_posix(), file) for file in files)
