"""Other libraries' descriptions of a release, as dpops's mechanisms.

An object is recognised by the names of its classes, so none of those libraries is imported.
"""

from dpops.accounting.adapters.events import from_event
from dpops.accounting.adapters.opacus import from_accountant
from dpops.accounting.adapters.opendp import from_opendp, is_measurement
from dpops.accounting.mechanisms import Mechanism
from dpops.errors import InputError


def as_mechanism(release: object) -> Mechanism:
    if isinstance(release, Mechanism):
        return release
    if is_measurement(release):
        return from_opendp(release)
    classes = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(release).__mro__}
    if ("dp_accounting", "DpEvent") in classes:
        return from_event(release)
    if ("opacus", "IAccountant") in classes:
        return from_accountant(release)
    raise InputError(
        "A release is a mechanism such as dpops.DpSgd, a dp-accounting DpEvent, an OpenDP "
        f"Measurement or an Opacus accountant (engine.accountant), not {type(release).__name__}."
    )
