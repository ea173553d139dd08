"""An exported model as bytes: its digest, and the archive that the ledger keeps."""

import hashlib
import io
import os
import zipfile
from dataclasses import dataclass
from pathlib import Path

from dpops.errors import InputError

MOST_WEIGHTS = 50_000_000


@dataclass(frozen=True)
class Bundle:
    digest: str
    archive: bytes

    @classmethod
    def of(cls, folder: Path) -> "Bundle":
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name, file in _files(folder):
                archive.write(file, name)
        return cls(digest_of(folder), buffer.getvalue())

    def unpack(self, folder: Path) -> None:
        """Write the model's files, and make sure that they are the ones the digest names."""
        try:
            with zipfile.ZipFile(io.BytesIO(self.archive)) as archive:
                archive.extractall(folder)
            whole = digest_of(folder) == self.digest
        except zipfile.BadZipFile:
            whole = False
        except OSError as error:
            raise InputError(
                f"Cannot write the model to {folder}: {error.strerror}.\n"
                "  Make room there and try again; that costs no budget."
            ) from None
        if not whole:
            raise InputError(
                f"The ledger's copy of model {self.digest[:12]} is damaged. "
                "Restore the ledger from a backup."
            )


def digest_of(folder: Path) -> str:
    """SHA-256 of the lines "<file's SHA-256>  <relative path>", in order of path."""
    lines = hashlib.sha256()
    for name, file in _files(folder):
        with file.open("rb") as content:
            digest = hashlib.file_digest(content, "sha256").hexdigest()
        lines.update(os.fsencode(f"{digest}  {name}\n"))
    return lines.hexdigest()


def _files(folder: Path) -> list[tuple[str, Path]]:
    # Links are followed because whatever loads the model follows them too.
    walk = os.walk(folder, followlinks=True)
    files = [Path(parent, name) for parent, _, names in walk for name in names]
    return sorted((file.relative_to(folder).as_posix(), file) for file in files)
