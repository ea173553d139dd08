"""Other libraries' descriptions of a release, as dpops's mechanisms."""

from dpops.accounting.mechanisms import Mechanism
from dpops.errors import InputError


def mechanism_of(release: object) -> Mechanism:
    if isinstance(release, Mechanism):
        return release
    raise InputError(f"A release must be one of dpops's mechanisms, not {type(release).__name__}.")
