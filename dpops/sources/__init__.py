"""Where a project's rows come from."""

from collections.abc import Sequence
from pathlib import Path

from dpops.arguments import is_address
from dpops.errors import InputError
from dpops.project.project import Project
from dpops.sources.base import Source
from dpops.sources.bucket import BucketSource
from dpops.sources.files import FileSource, distinct, project_files
from dpops.sources.sites import SitesSource
from dpops.sources.table import TableSource
from dpops.stores.bucket import Bucket
from dpops.stores.login import NO_LOGIN


def project_source(project: Project) -> Source:
    """The source that the project file's `[data]` table names."""
    data, login = project.settings.data, project.data_login
    if project.settings.coordinates:
        return SitesSource()
    if data.url and data.table:
        return TableSource(data.url, data.table, login, project.file.parent)
    if data.path and is_address(data.path):
        return BucketSource([Bucket(data.path, login)])
    return FileSource(lambda: project_files(project))


def named_source(project: Project, given: Sequence[str], table: str | None = None) -> Source:
    """The source that a command's arguments name: files, addresses, or a table.

    A table is in the database whose address is given, or else in the project's own.
    """
    if table is not None:
        if len(given) == 1:
            return TableSource(given[0], table, NO_LOGIN, Path())
        if given or not (url := project.settings.data.url):
            raise InputError("With --table, give the address of one database.")
        return TableSource(url, table, project.data_login, project.file.parent)
    if not given:
        raise InputError("Give a file, an address or --table.")
    if all(map(is_address, given)):
        return BucketSource([Bucket(address) for address in given])
    if any(map(is_address, given)):
        raise InputError("Give local files or addresses, not both.")
    return FileSource(lambda: distinct(map(Path, given)))
