"""The files that a path or a pattern names."""

import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path

# What Spark and Hadoop leave beside a table's parts.
_MARKER = re.compile(r"_(SUCCESS|(common_)?metadata|(started|committed)_\w+)")


def matching(pattern: str, folder: Path) -> list[Path]:
    """A file's own name wins over what it would match as a pattern.

    A folder whose name ends in .parquet is one table, and stands for the parts in it.
    """
    pattern = os.path.expanduser(pattern)
    if (folder / pattern).is_file():
        return [folder / pattern]
    if (folder / pattern).is_dir() and Path(pattern).suffix.lower() == ".parquet":
        pattern = os.path.join(glob.escape(pattern), "**", "*.parquet")
    found = (folder / name for name in sorted(glob.glob(pattern, root_dir=folder, recursive=True)))
    return distinct(file for file in found if file.is_file() and not _MARKER.fullmatch(file.name))


def distinct(files: Iterable[Path]) -> list[Path]:
    """A link such as latest.csv must not bring a file's people in a second time."""
    return list({(file.stat().st_dev, file.stat().st_ino): file for file in files}.values())
