"""Writing a model to a party's folder: tried before they pay, and done only afterwards."""

import json
import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from dpops.errors import InputError
from dpops.targets.artifact import Artifact, folder_digest


@dataclass(frozen=True)
class PartyExport:
    artifact: Artifact
    folder: Path

    def check_writable(self) -> None:
        """Write as many bytes as the model has, but none of its own: a crash would leave them."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            if any(self.folder.iterdir()) and folder_digest(self.folder) != self.artifact.digest:
                raise InputError(f"{self.folder} holds other files. Give a new or empty folder.")
            with (
                tempfile.TemporaryDirectory() as private,
                tempfile.TemporaryFile(dir=self.folder) as probe,
            ):
                self.artifact.unpack(Path(private))
                for file in Path(private).rglob("*"):
                    probe.write(os.urandom(file.stat().st_size))
                probe.flush()
                os.fsync(probe.fileno())
        except OSError as error:
            raise InputError(
                f"Cannot write to {self.folder}: {error.strerror}. Nothing was charged."
            ) from None

    def lists_files(self) -> bool:
        """Whether the written model lists its data's files, as the first release's exports do."""
        notes = self.folder / "assets.extra/dpops.json"
        return notes.is_file() and bool(json.loads(notes.read_bytes()).get("files"))

    def write(self) -> None:
        before = set(self.folder.glob("*"))
        if before and folder_digest(self.folder) == self.artifact.digest:
            return
        try:
            self.artifact.unpack(self.folder)
        except BaseException:
            # Half a model would stand in the way of the next try, which is free.
            for part in set(self.folder.glob("*")) - before:
                if part.is_dir():
                    shutil.rmtree(part)
                else:
                    part.unlink()
            raise
