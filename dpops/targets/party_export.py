"""Writes a model to a party's folder, which is tested before they pay and written after."""

import json
import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from dpops.errors import InputError
from dpops.targets.artifact import NOTES, Artifact, folder_digest


@dataclass(frozen=True)
class PartyExport:
    artifact: Artifact
    folder: Path

    def check_writable(self) -> None:
        """Write random bytes of the model's size. Its own bytes could be left behind by a crash."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            if any(self.folder.iterdir()) and folder_digest(self.folder) != self.artifact.digest:
                raise InputError(f"{self.folder} holds other files. Give a new or empty folder.")
            with tempfile.TemporaryFile(dir=self.folder) as probe:
                for content in self.artifact.files().values():
                    probe.write(os.urandom(len(content)))
                probe.flush()
                os.fsync(probe.fileno())
        except OSError as error:
            raise InputError(
                f"Cannot write to {self.folder}: {error.strerror}. Nothing was charged."
            ) from None

    def lists_files(self) -> bool:
        """Whether the written model lists its data's files, as the exports of version 0.1.0 do."""
        notes = self.folder / NOTES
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
