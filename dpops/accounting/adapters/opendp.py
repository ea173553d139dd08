"""OpenDP's measurements, priced by their own privacy map at the distance of one person."""

import math
import re
from numbers import Real
from typing import Any

from dpops.accounting.mechanisms import Composed, Mechanism
from dpops.accounting.mechanisms.guarantees import ApproxDp, PureDp, Zcdp
from dpops.errors import InputError

# Metrics that count rows, or ids, added or removed; then those that count replaced ones.
_ADD_REMOVE = {"SymmetricDistance", "InsertDeleteDistance", "SymmetricIdDistance"}
_REPLACE = {"ChangeOneDistance", "ChangeOneIdDistance", "HammingDistance", "DiscreteDistance"}
_PURE, _ZCDP = "MaxDivergence", "ZeroConcentratedDivergence"


def is_measurement(release: object) -> bool:
    kinds = type(release).__mro__
    return any((kind.__module__, kind.__name__) == ("opendp.mod", "Measurement") for kind in kinds)


def from_opendp(measurement: Any, *, d_in: Any = None, roster: bool = False) -> Mechanism:
    """The mechanism of one call of an OpenDP measurement.

    `d_in` is the farthest that one person, with all their rows, can move its input. Left out, it
    is one row or id added or removed. A replace-one measurement also needs `roster`.
    """
    if not is_measurement(measurement):
        raise InputError(f"This needs an OpenDP Measurement, not {type(measurement).__name__}.")
    metric = re.split("[<>]", str(measurement.input_metric.type).removeprefix("FrameDistance<"))[0]
    sized = metric in _ADD_REMOVE and _has_public_size(measurement.input_domain)
    replace_one = sized or metric in _REPLACE
    if d_in is None:
        if replace_one or metric not in _ADD_REMOVE:
            raise InputError(_ask_for_distance(metric, sized, replace_one))
        d_in = 1
    if not _is_distance(d_in):
        raise InputError(f"d_in must be a positive distance in the input metric, not {d_in!r}.")
    if sized and (isinstance(d_in, tuple) or d_in % 2):
        # OpenDP rounds an odd distance down here, and answers ε = 0 for a distance of 1.
        raise InputError("With a public size, each replaced row counts 2, so d_in must be even.")
    measure = str(measurement.output_measure.type)
    inner = measure.removeprefix("Approximate<").removesuffix(">")
    if inner not in (_PURE, _ZCDP):
        raise InputError(
            f"dpops cannot charge the measure {measure}. Pass the measurement as it was under "
            "zCDP or pure DP, or choose a δ with make_fix_delta."
        )
    try:
        d_out = measurement.map(d_in)
    except Exception as error:  # OpenDP raises its own errors, TypeError and ValueError.
        cause = " ".join(str(error).split())
        raise InputError(f"OpenDP has no guarantee at d_in = {d_in}: {cause}") from None
    loss, delta = (d_out, 0) if inner == measure else d_out
    if loss == math.inf:
        raise InputError("This measurement is not differentially private: its loss is infinite.")
    terms: dict[str, Any] = {"replace_one": replace_one, "roster": roster}
    if inner == _PURE:
        return (
            ApproxDp(epsilon=loss, delta=delta, **terms) if delta else PureDp(epsilon=loss, **terms)
        )
    if not delta:
        return Zcdp(rho=loss, **terms)
    # Approximate zCDP has the curve of zCDP and a chance of failing, which the second part holds.
    return Composed(parts=(Zcdp(rho=loss, **terms), ApproxDp(epsilon=1e-9, delta=delta, **terms)))


def _is_distance(d_in: object) -> bool:
    """A positive number, or a tuple of them for the metrics that bound several norms."""
    numbers = d_in if isinstance(d_in, tuple) else (d_in,)
    return all(
        isinstance(n, Real) and not isinstance(n, bool) and 0 < float(n) < math.inf for n in numbers
    )


def _has_public_size(domain: Any) -> bool:
    """Then nobody can be added or removed, whatever the metric's name says."""
    if hasattr(domain, "get_margin"):
        return bool(domain.get_margin([]).invariant == "lengths")
    return getattr(getattr(domain, "descriptor", domain), "size", None) is not None


def _ask_for_distance(metric: str, sized: bool, replace_one: bool) -> str:
    if not replace_one:
        return (
            f"The metric {metric} does not say how far one person can move the input. State it "
            "with dpops.from_opendp(measurement, d_in=...)."
        )
    return (
        f"{'With a public size' if sized else f'Under {metric}'}, this is a replace-one "
        "measurement. It counts only over a public roster on which absent people have default "
        "rows. If that holds, use dpops.from_opendp(measurement, d_in=..., roster=True)."
    )
