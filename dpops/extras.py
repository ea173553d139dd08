"""Optional parts of the installation."""

from importlib.util import find_spec

from dpops.errors import InputError

_MODULES = {
    "accounting": ("dp_accounting",),
    "train": ("dp_accounting", "cryptography", "duckdb", "keras", "tensorflow"),
    "airflow": ("airflow",),
}


def require(extra: str) -> None:
    """Refuse, with the install command, unless the extra's packages are present."""
    if missing := [module for module in _MODULES[extra] if find_spec(module) is None]:
        raise InputError(
            f"This needs dpops[{extra}], and this installation lacks {', '.join(missing)}.\n"
            f"  In a checkout of dpops, run: pip install '.[{extra}]'"
        )
