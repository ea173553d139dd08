"""Checks that an optional extra's packages are installed, and that file locks are available."""

import shlex
import sys
from importlib.util import find_spec

from dpops.errors import InputError

_DATA = ("dp_accounting", "cryptography", "duckdb", "fsspec", "threadpoolctl")
_TRAIN = (*_DATA, "keras", "tensorflow")
_MODULES = {
    "accounting": ("dp_accounting",),
    "data": _DATA,
    "train": _TRAIN,
    "synthetic": (*_DATA, "sklearn"),
    "sites": (*_DATA, "flwr"),
    "postgres": ("psycopg",),
    "s3": ("s3fs",),
    "mlflow": ("mlflow",),
    "web": ("fastapi", "uvicorn"),
    "airflow": ("airflow",),
    "tfx": (*_TRAIN, "tfx"),
    "tf-privacy": (*_TRAIN, "tensorflow_privacy", "tf_keras"),
}


def require(extra: str) -> None:
    """Raise `InputError`, with the install command, if any package of the extra is missing."""
    if missing := [module for module in _MODULES[extra] if find_spec(module) is None]:
        raise InputError(
            f"This needs dpops[{extra}], and this installation lacks {', '.join(missing)}.\n"
            f"  Run: {_install_command(extra)}"
        )


def require_file_locks() -> None:
    """Raise `InputError` if `fcntl` is missing. It is needed to lock the ledger's witness file."""
    if find_spec("fcntl") is None:
        raise InputError(
            "dpops does not run on Windows: its ledger needs POSIX file locks (fcntl).\n"
            "  Install it on Linux, such as in WSL 2 or a container."
        )


def _install_command(extra: str) -> str:
    """Return the pip command that installs an extra's packages.

    It lists them instead of `dpops[extra]`, because dpops is not on any package index.
    """
    return shlex.join([sys.executable, "-m", "pip", "install", *requirements(extra)])


def requirements(extra: str = "") -> list[str]:
    """The packages that an extra adds or, given none, those of the base install."""
    from importlib.metadata import requires

    marked = (line.partition("; extra == ") for line in requires("dpops") or ())
    return [package for package, _, name in marked if name.strip("'\"") == extra]
