"""Witnesses in a bucket, as objects named IDENTITY.witness/FOLDER/NUMBER."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from posixpath import basename

from dpops.errors import LedgerError
from dpops.ledger.integrity.witness_lines import TAIL
from dpops.ledger.integrity.witness_segments import SegmentLog, as_ledger_errors
from dpops.stores.bucket import Bucket

# With folders of this many, two short listings find the newest segment.
_PER_FOLDER = 250
_SUFFIX = ".witness"


@dataclass(frozen=True)
class BucketStore:
    bucket: Bucket

    @property
    def place(self) -> str:
        return self.bucket.address.rstrip("/")

    def identities(self) -> list[str]:
        with as_ledger_errors(), self.bucket.login.explained(f"list the witnesses at {self.place}"):
            names = _names(self.bucket, self.bucket.path)
        return sorted(name.removesuffix(_SUFFIX) for name in names if name.endswith(_SUFFIX))

    def log(self, identity: str) -> SegmentLog:
        place = f"{self.place}/{identity}{_SUFFIX}"
        return SegmentLog(_Objects(Bucket(place, self.bucket.login), place))


@dataclass(frozen=True)
class _Objects:
    bucket: Bucket
    place: str

    def prepare(self) -> None:
        self.try_writing()
        if self._create(self._probe, b"dpops"):
            raise LedgerError(
                f"The store at {self.place} lets a conditional write replace an object, so it "
                "cannot keep a witness.\n  Use another store, or a second PostgreSQL database."
            )

    def newest(self) -> tuple[int, bytes]:
        with self._explained():
            for folder in sorted(self._numbers(self.bucket.path), reverse=True):
                if number := max(self._numbers(self._folder(folder)), default=0):
                    return number, self.bucket.fs.cat_file(self._path(number), start=-TAIL)
        return 0, b""

    def read(self, number: int) -> bytes:
        with self._explained():
            return bytes(self.bucket.fs.cat_file(self._path(number)))

    def read_all(self) -> dict[int, bytes]:
        with self._explained():
            folders = map(self._folder, self._numbers(self.bucket.path))
            numbers = [number for folder in folders for number in self._numbers(folder)]
            paths = list(map(self._path, numbers))
            contents = self.bucket.fs.cat_ranges(paths, 0, None) if paths else []
            # It returns a failure in the place of the bytes.
            for failure in (content for content in contents if isinstance(content, Exception)):
                raise failure
        return dict(zip(numbers, contents, strict=True))

    def create(self, number: int, content: bytes) -> bool:
        return self._create(self._path(number), content)

    def _create(self, path: str, content: bytes) -> bool:
        with self._explained():
            try:
                self.bucket.fs.pipe_file(path, content, mode="create")
            except OSError:
                # Stores word this refusal differently, and s3fs knows only Amazon's wording.
                if self.bucket.fs.isfile(path):
                    return False
                raise
        return True

    def try_writing(self) -> None:
        with self._explained():
            self.bucket.fs.pipe_file(self._probe, b"dpops")

    @property
    def _probe(self) -> str:
        return f"{self.bucket.path}/probe"

    def _folder(self, folder: int) -> str:
        return f"{self.bucket.path}/{folder:06}"

    def _path(self, number: int) -> str:
        return f"{self._folder(number // _PER_FOLDER)}/{number:09}"

    def _numbers(self, folder: str) -> list[int]:
        return [int(name) for name in _names(self.bucket, folder) if name.isdecimal()]

    def _explained(self) -> AbstractContextManager[None]:
        return self.bucket.login.explained(f"use the ledger's witness at {self.place}")


def _names(bucket: Bucket, folder: str) -> list[str]:
    return [basename(entry["name"].rstrip("/")) for entry in bucket.entries(folder)]
