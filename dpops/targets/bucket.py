"""A bucket's prefix of numbered versions, as TensorFlow Serving reads it.

A bucket cannot rename a folder. So a model is uploaded under another name, and copied into place by
the store itself, in an order in which a server can load it only once it is whole. Then one write of
`models.config` puts it in service.
"""

import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from posixpath import basename

from dpops.errors import InputError
from dpops.stores.bucket import Bucket
from dpops.targets.artifact import NOTES, Artifact, files_digest
from dpops.targets.folder import DRAFT
from dpops.targets.provenance import Provenance

CONFIG = "models.config"
_GRAPH = "saved_model.pb"
_CONFIG_TEXT = """\
model_config_list {{
  config {{
    name: "{name}"
    base_path: "{address}"
    model_platform: "tensorflow"
    model_version_policy {{ specific {{ versions: {version} }} }}
  }}
}}
"""


@dataclass
class _Upload:
    """A staged model.

    Attributes:
        names: Its files, in the order in which they are put in place.
        found_as: The version that held this model already, if the newest did.
        skipped: The numbers between the ledger's version and the committed one, once there is one.
    """

    folder: str
    names: Sequence[str]
    found_as: int | None = None
    after: int = 0
    skipped: range | None = None


@dataclass(frozen=True)
class BucketTarget:
    """A `Target` at an fsspec address."""

    bucket: Bucket

    def check(self) -> None:
        """Try each kind of request that publishing makes."""
        with self._explained("write to"):
            fs, folder = self.bucket.fs, f"{self.bucket.path}/.probe-{secrets.token_hex(8)}"
            try:
                fs.pipe_file(f"{folder}/1", b"dpops")
                fs.cp_file(f"{folder}/1", f"{folder}/2")
                self._versions()
            finally:
                self._remove(folder)

    @contextmanager
    def stage(self, artifact: Artifact, provenance: Provenance) -> Iterator[_Upload]:
        files = artifact.files()
        names = sorted(files, key=lambda name: (name == _GRAPH, name == NOTES))
        upload = _Upload(f"{self.bucket.path}/{DRAFT}{secrets.token_hex(8)}", names)
        with self._explained("read"):
            newest = max(self._versions(), default=0)
            if newest and files_digest(self._files(newest)) == artifact.digest:
                upload.found_as = newest
        try:
            with self._explained("write to"):
                for name in names:
                    self.bucket.fs.pipe_file(f"{upload.folder}/{name}", files[name])
            yield upload
        finally:
            # What cannot be removed now is never served, and goes with the next deployment.
            with suppress(InputError), self._explained("tidy"):
                self._tidy(upload)

    def next_version(self, staged: _Upload, after: int) -> int:
        with self._explained("read"):
            highest, staged.after = max(self._versions(), default=0), after
        return highest if staged.found_as == highest > after else max(highest, after) + 1

    def commit(self, staged: _Upload, version: int) -> str:
        fs, path, address = self.bucket.fs, self.bucket.path, self.bucket.address
        config = _CONFIG_TEXT.format(name=basename(path), address=address, version=version)
        with self._explained("write to"):
            for name in staged.names if version != staged.found_as else ():
                fs.cp_file(f"{staged.folder}/{name}", f"{path}/{version}/{name}")
            fs.pipe_file(f"{path}/{CONFIG}", config.encode())
        staged.skipped = range(staged.after + 1, version)
        return f"{address}/{version}"

    def locate(self, version: int) -> None:
        return None

    def serving_fault(self, version: int, digest: str) -> str | None:
        place = f"{self.bucket.address}/{version}"
        with self._explained("read"):
            if not (files := self._files(version)):
                return f"Version {version} is not at {place}."
            if files_digest(files) != digest:
                return f"The files in {place} are not those of version {version}."
            if self.version_in_service() != version:
                return f"{self.bucket.address}/{CONFIG} does not name version {version}."
            for newer in (v for v in self._versions() if v > version and self._is_whole(v)):
                return (
                    f"A server that ignores {CONFIG} would take {self.bucket.address}/{newer}, "
                    f"which the ledger does not know, in place of version {version}."
                )
        return None

    def version_in_service(self) -> int | None:
        with self._explained("read"), suppress(FileNotFoundError):
            config = self.bucket.fs.cat_file(f"{self.bucket.path}/{CONFIG}")
            if named := re.search(rb"\bversions: (\d+)", config):
                return int(named[1])
        return None

    def _tidy(self, upload: _Upload) -> None:
        """Remove the upload and, after a commit, whatever publishers that died have left."""
        self._remove(upload.folder)
        if upload.skipped is None:
            return
        # A publisher that is still alive then fails before its last copy, so it serves nothing.
        for entry in self.bucket.entries(self.bucket.path):
            if basename(folder := entry["name"].rstrip("/")).startswith(DRAFT):
                self._remove(folder)
        for version in self._versions():
            if version in upload.skipped and not self._is_whole(version):
                self._remove(f"{self.bucket.path}/{version}")

    def _remove(self, folder: str) -> None:
        if self.bucket.entries(folder):
            self.bucket.fs.rm(folder, recursive=True)

    def _versions(self) -> list[int]:
        names = (basename(e["name"].rstrip("/")) for e in self.bucket.entries(self.bucket.path))
        return [int(name) for name in names if name.isdecimal()]

    def _files(self, version: int) -> dict[str, bytes]:
        return read_files(self.bucket, f"{self.bucket.path}/{version}")

    def _is_whole(self, version: int) -> bool:
        """Whether the version has the file that is copied last."""
        names = _names(self.bucket, f"{self.bucket.path}/{version}")
        has_variables = any(name.startswith("variables/") for name in names)
        return (_GRAPH if has_variables else NOTES) in names

    def _explained(self, doing: str) -> AbstractContextManager[None]:
        return self.bucket.login.explained(f"{doing} {self.bucket.address}")


def read_files(bucket: Bucket, folder: str) -> dict[str, bytes]:
    """The content of each file under a folder, by its relative path."""
    return {name: bucket.fs.cat_file(f"{folder}/{name}") for name in _names(bucket, folder)}


def _names(bucket: Bucket, folder: str) -> list[str]:
    return [entry["name"].removeprefix(f"{folder}/") for entry in bucket.files_under(folder)]
