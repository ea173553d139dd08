"""The Airflow asset that stands for a project's data."""

import glob
import os
from itertools import takewhile

from airflow.sdk import Asset

from dpops.arguments import is_address


def data_asset(project: str | os.PathLike[str]) -> Asset:
    """Name a project's table or files as Airflow's own providers do, to schedule a DAG on them.

    Unlike the operators, this reads the project file when the DAG is parsed.

    Args:
        project: The path of the project file.

    Returns:
        An asset like postgres://host:5432/database/schema/table or, for files, one for the part of
        their address before the first wildcard, like s3://bucket/visits.

    Raises:
        InputError: If the project file cannot be used.
    """
    from dpops.errors import InputError
    from dpops.project.project import Project
    from dpops.sources.sites import NO_ROWS
    from dpops.stores.database import parse_url

    loaded = Project.load(project)
    data = loaded.settings.data
    if loaded.settings.coordinates:
        raise InputError(NO_ROWS)
    if data.path:
        path = data.path if is_address(data.path) else f"file://{loaded.place(data.path)}"
        return Asset("/".join(takewhile(lambda part: not glob.has_magic(part), path.split("/"))))
    url, table = parse_url(str(data.url)), str(data.table)
    scheme, port = url.get_backend_name(), url.port
    if scheme in ("postgres", "postgresql"):
        scheme, port, table = "postgres", port or 5432, table if "." in table else f"public.{table}"
    server = f"{url.host or 'localhost'}:{port}" if port else url.host or ""
    return Asset(f"{scheme}://{server}/{url.database}/{table.replace('.', '/')}")
