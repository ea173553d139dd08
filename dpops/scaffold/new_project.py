"""Writes a first project file, given some data files."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from dpops.arguments import is_address
from dpops.errors import InputError, error_listing
from dpops.project.file_tables import Data, Dialect
from dpops.project.project import problems
from dpops.project.schema import Label
from dpops.project.section import casefolded
from dpops.scaffold.inspect_files import survey
from dpops.scaffold.template import LEARNER_SETTINGS, Survey, draft
from dpops.sources import bucket
from dpops.sources.base import Delivery, Source
from dpops.sources.files import FileSource, matching
from dpops.sources.table import TableSource
from dpops.stores.bucket import Bucket
from dpops.stores.database import parse_url
from dpops.stores.login import NO_LOGIN

_DATA_FILE = re.compile(r"^[^.].*?(\.(?:[ct]sv(?:\.gz|\.bz2|\.xz)?|parquet|pq))$", re.IGNORECASE)


def write_draft(
    file: Path,
    given: str,
    person: str | None,
    label_keys: dict[str, Any] | None,
    encoding: str | None = None,
    learner: str | None = "boosted",
    table: str | None = None,
    column: str | None = None,
) -> Survey:
    """Inspect the data at `given`, and write a project file to `file`.

    `given` is a file, a folder or a glob, here or at an address, or the database that has `table`.
    With no `learner`, the project releases a synthetic table. `column` is any name in the header.

    Returns:
        What was found in the data.

    Raises:
        InputError: `file` exists or cannot be written, an option is invalid, or the data cannot be
            read or has no usable feature.
    """
    if os.path.lexists(file):
        raise InputError(f"{file} exists already, and stays as it is. Name a new file with -p.")
    if learner is not None and learner not in LEARNER_SETTINGS:
        raise InputError(
            f"--kind must be {' or '.join(LEARNER_SETTINGS)}. For PATE, edit a boosted draft's "
            "[model]."
        )
    keys, source = _locate(given, table, file.parent)
    try:
        label = Label.model_validate(label_keys) if label_keys else None
        data = Data.model_validate(keys | {"person": person, "one_row_per_person": person is None})
        encoding = encoding and Dialect(encoding=encoding).encoding
    except ValidationError as error:
        raise error_listing("The options cannot be used:", problems(error)) from None
    if label and casefolded(person or "") == casefolded(label.column):
        raise InputError("--person and --label name the same column.")
    found = survey(
        Delivery.from_source(source).read(),
        label,
        data.person,
        encoding,
        synthetic=not learner,
        column=column,
    )
    if not found.features:
        reasons = [f'"{name}" {remark}' for name, _, remark, *_ in found.left_out]
        raise error_listing("The data has no column that could be a feature.", reasons)
    # A file's name may hold a date or a person's name, and the project's name is shown widely.
    name = "synthetic"
    if label and learner:
        name = re.sub(r"[^a-z0-9]+", "-", label.column.lower())[:100].strip("-") or "model"
    text = draft(name, data, label, found, learner)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("x", encoding="utf-8") as written:
            written.write(text)
    except OSError as error:
        raise InputError(f"Cannot write {file}: {error.strerror}.") from None
    return found


def _locate(given: str, table: str | None, home: Path) -> tuple[dict[str, Any], Source]:
    """The keys of `[data]` that name the data from the project's folder, and its source."""
    if table is not None:
        url, source = parse_url(given), TableSource(given, table, NO_LOGIN, Path())
        if url.get_backend_name() == "sqlite" and url.database:
            given = url.set(database=_relative_to(home, url.database)).render_as_string()
        return {"url": given, "table": table}, source
    if is_address(given):
        if not glob.has_magic(given) and not bucket.matching(place := Bucket(given)):
            with place.login.explained(f"list {given}"):
                entries = place.files_under(place.path)
            if not entries:
                raise InputError(f"There is nothing at {given}. Check the bucket's name too.")
            names = [entry["name"].removeprefix(f"{place.path}/") for entry in entries]
            given = f"{given.rstrip('/')}/{_pattern_among(given, names)}"
        return {"path": given}, bucket.BucketSource([Bucket(given)])
    given = os.path.expanduser(given)
    inside = None
    if os.path.isdir(given):
        inside = _pattern_among(given, glob.glob("**/*", root_dir=given, recursive=True))
    if not (files := matching(_joined(given, inside), Path())):
        raise InputError(f'"{given}" is not a file or folder, and matches no file.')
    return {"path": _joined(_relative_to(home, given), inside)}, FileSource(lambda: files)


def _joined(path: str, inside: str | None) -> str:
    return str(Path(glob.escape(path), inside)) if inside else path


def _pattern_among(given: str, paths: Sequence[str]) -> str:
    """Return a glob for a folder's data files, which also matches files that are added later."""
    for depth in ("*", "**/*"):
        names = (os.path.basename(path) for path in paths if depth != "*" or "/" not in path)
        if endings := sorted({found[1] for found in map(_DATA_FILE.match, names) if found}):
            pattern = depth + endings[0]
            if len(endings) > 1:
                example = f"{glob.escape(given).rstrip('/')}/{pattern}"
                raise InputError(
                    f"{given} holds files that end in {' and '.join(endings)}, which may be copies "
                    f'of each other.\n  Give a pattern in quotes, like "{example}".'
                )
            return pattern
    raise InputError(f"{given} holds no CSV, TSV or Parquet file.")


def _relative_to(folder: Path, given: str) -> str:
    """Make the path relative to `folder` if possible, so project and data can move together."""
    path, home = Path(given).absolute(), folder.absolute()
    if path.is_relative_to(home):
        return str(path.relative_to(home))
    return given if os.path.isabs(given) else str(Path(os.path.relpath(".", home.resolve()), given))
