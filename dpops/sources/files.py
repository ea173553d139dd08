"""Local files as a data source. A file's version is its modification time."""

import filecmp
import glob
import os
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from dpops.arguments import local_path
from dpops.errors import InputError
from dpops.project.project import Project
from dpops.sources.base import Delivery, Partition

# What Spark and Hadoop leave beside a table's parts, and a synthetic table's own exported rows.
_NOT_DATA = re.compile(r"_(SUCCESS|(common_)?metadata|(started|committed)_\w+)|dpops-rows\.csv")


@dataclass(frozen=True)
class FileSource:
    """A `Source` of the files that `find` returns."""

    separable: ClassVar[bool] = True
    versioned: ClassVar[bool] = True
    find: Callable[[], Sequence[Path]]

    def partitions(self) -> list[Partition]:
        return [_partition(file) for file in self.find()]

    def read(self, partitions: Sequence[Partition], columns: Collection[str] | None) -> list[Path]:
        for part in partitions:
            if _partition(part.location) != part:
                raise InputError(f"{part.location} changed while dpops was running. Try again.")
        return [part.location for part in partitions]


def _partition(file: Path) -> Partition:
    return Partition(file.name, _status(file).st_mtime_ns, file)


def _status(file: Path) -> os.stat_result:
    if not file.is_file():
        raise InputError(f"There is no file at {file}.")
    return file.stat()


def list_files(*files: Path) -> Delivery:
    """A delivery of files that a user named."""
    return Delivery.from_source(FileSource(lambda: files))


def project_files(project: Project) -> list[Path]:
    """The local files that `[data] path` matches."""
    if project.settings.data.path is None:
        raise InputError("This needs local files, named by [data] path, and not a database.")
    pattern = local_path(project.settings.data.path, "[data] path")
    if not (files := matching(pattern, project.file.parent)):
        raise InputError(
            f'[data] path = "{pattern}" matches no file from {project.file.parent}.\n'
            '  Put the data there, or give a file or a pattern such as "data/*.csv".'
        )
    return files


def protected_files(project: Project) -> list[Path]:
    """The files on this machine that hold the project's data. There may be none."""
    pattern = re.sub(r"^(file|local)://", "", project.settings.data.path or "")
    return matching(pattern, project.file.parent) if pattern else []


def public_file(project: Project, file: Path) -> Delivery:
    """A delivery of a file that is to be read with no charge, unless it is one of the project's."""
    delivery = list_files(file)
    if any(filecmp.cmp(file, other, shallow=False) for other in protected_files(project)):
        raise InputError(
            f"{file} is among the project's protected files, or a copy of one, so it is not public."
        )
    return delivery


def matching(pattern: str, folder: Path) -> list[Path]:
    """The files that a pattern matches. If a file has that very name, it alone is returned.

    A folder whose name ends in .parquet is one table, and stands for the parts in it.
    """
    pattern = os.path.expanduser(pattern)
    if (folder / pattern).is_file():
        return [folder / pattern]
    if (folder / pattern).is_dir() and Path(pattern).suffix.lower() == ".parquet":
        pattern = os.path.join(glob.escape(pattern), "**", "*.parquet")
    found = (folder / name for name in sorted(glob.glob(pattern, root_dir=folder, recursive=True)))
    last = os.path.basename(pattern)
    return distinct(file for file in found if file.is_file() and is_data(file.name, last))


def is_data(name: str, pattern: str) -> bool:
    """Whether to read a file whose name this pattern matches. A wildcard passes over some names."""
    return name == pattern or not _NOT_DATA.fullmatch(name)


def distinct(files: Iterable[Path]) -> list[Path]:
    """Drop repeats of one file, so that a link such as latest.csv counts nobody twice."""
    return list({_status(file)[1:3]: file for file in files}.values())  # The inode and the device.
