"""Files in a bucket, or at any other fsspec address, as a data source."""

import glob
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from email.utils import parsedate_to_datetime
from fnmatch import fnmatchcase
from posixpath import basename
from typing import Any, ClassVar

from dpops.errors import InputError, StoreUnavailable
from dpops.sources.base import Partition
from dpops.sources.files import is_data
from dpops.sources.remote_file import RemoteFile
from dpops.stores.bucket import Bucket

PARQUET = (".parquet", ".pq")
# What each of fsspec's file systems calls the time at which a file last changed.
_TIMES = ("LastModified", "last_modified", "mtime", "Last-Modified", "date_time", "created")
_AT_ONCE = 8

_Entry = Mapping[str, Any]


@dataclass(frozen=True)
class _Object:
    """A listed file. Its size and ETag are exact figures, so they stay out of its version."""

    bucket: Bucket
    path: str
    size: int
    stamp: object


@dataclass(frozen=True)
class BucketSource:
    """A `Source` of the files that match some patterns. A version is a modification time."""

    separable: ClassVar[bool] = True
    versioned: ClassVar[bool] = True
    patterns: Sequence[Bucket]

    def partitions(self) -> list[Partition]:
        found = {}
        for pattern in self.patterns:
            if not (entries := matching(pattern)):
                raise InputError(
                    f"{pattern.address} matches no file.\n  Check the bucket's name, and give a "
                    'file or a pattern such as "s3://bucket/visits/*.parquet".'
                )
            for entry in entries:
                listed = _Object(pattern, entry["name"], entry["size"], _stamp(pattern, entry))
                part = Partition(basename(listed.path), _time(pattern, entry), listed)
                found[pattern.address_of(listed.path)] = part
        return list(found.values())

    def read(
        self, partitions: Sequence[Partition], columns: Collection[str] | None
    ) -> list[RemoteFile]:
        pool = ThreadPoolExecutor(_AT_ONCE)
        try:
            return list(pool.map(_opened, (part.location for part in partitions)))
        finally:
            pool.shutdown(cancel_futures=True)


def matching(pattern: Bucket) -> list[_Entry]:
    """The files that a pattern matches, by the rules for local files."""
    with pattern.login.explained(f"list {pattern.address}"):
        parts = pattern.path.split("/")
        fixed = next((at for at, part in enumerate(parts) if glob.has_magic(part)), len(parts))
        if fixed == len(parts):
            try:
                if (entry := pattern.fs.info(pattern.path))["type"] == "file":
                    return [entry]
            except FileNotFoundError:
                return []
            if not pattern.path.lower().endswith(".parquet"):
                return []
            parts += ["**", "*.parquet"]
        found = _below(pattern, "/".join(parts[:fixed]), parts[fixed:])
        return [entry for _, entry in sorted({entry["name"]: entry for entry in found}.items())]


def _below(bucket: Bucket, folder: str, parts: Sequence[str]) -> Iterator[_Entry]:
    """The files under a folder whose further path matches these parts of a pattern."""
    any_depth = parts[0] == "**"
    first, *rest = (parts[1:] or ["*"]) if any_depth else parts
    for entry in bucket.entries(folder):
        name = basename(path := entry["name"].rstrip("/"))
        visible, is_folder = not name.startswith("."), entry["type"] == "directory"
        if any_depth and is_folder and visible:
            yield from _below(bucket, path, parts)
        if fnmatchcase(name, first) and (visible or first.startswith(".")):
            if rest and is_folder:
                yield from _below(bucket, path, rest)
            elif not (rest or is_folder) and is_data(name, first):
                yield entry


def _time(bucket: Bucket, entry: _Entry) -> int:
    """When the file last changed, in nanoseconds."""
    match next((entry[name] for name in _TIMES if entry.get(name)), None):
        case datetime() as moment:
            seconds = moment.timestamp()
        case int() | float() as seconds:
            pass
        case str() as header:
            seconds = parsedate_to_datetime(header).timestamp()
        case tuple() as fields:
            seconds = datetime(*fields).timestamp()
        case _:
            raise InputError(
                f"The store at {bucket.address} does not say when a file changed, so dpops could "
                "not tell new data from old. Put the files in one that does."
            )
    return round(seconds * 10**6) * 1000


def _stamp(bucket: Bucket, entry: _Entry) -> object:
    """What tells two versions apart. S3 gives times to the second, or finer, by the request."""
    return entry["size"], entry.get("ETag") or entry.get("etag") or _time(bucket, entry)


def _opened(listed: _Object) -> RemoteFile:
    """Fetch the whole of a text file, and of a Parquet file the end, which describes the rest."""
    bucket, address = listed.bucket, listed.bucket.address_of(listed.path)

    def fetch(start: int, stop: int) -> bytes:
        with bucket.login.explained(f"read {address}"):
            content: bytes = bucket.fs.cat_file(listed.path, start=start, end=stop)
            now = _stamp(bucket, bucket.fs.info(listed.path))
        if now != listed.stamp or len(content) != stop - start:
            raise StoreUnavailable(f"{address} changed while dpops was running. Try again.")
        return content

    file = RemoteFile(address, listed.path, listed.size, fetch)
    file.load(file.size - 1 if file.suffix.lower() in PARQUET else 0, file.size)
    return file
