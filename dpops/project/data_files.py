"""The files that a path or a pattern names."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path


def matching(pattern: str, folder: Path) -> list[Path]:
    """A file's own name wins over what it would match as a pattern."""
    pattern = os.path.expanduser(pattern)
    if (folder / pattern).is_file():
        return [folder / pattern]
    found = (folder / name for name in sorted(glob.glob(pattern, root_dir=folder, recursive=True)))
    return distinct(file for file in found if file.is_file())


def distinct(files: Iterable[Path]) -> list[Path]:
    """A link such as latest.csv must not bring a file's people in a second time."""
    return list({(file.stat().st_dev, file.stat().st_ino): file for file in files}.values())
