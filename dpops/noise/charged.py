"""Gives learners and measurements the mechanisms that a charge paid for."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, TypeVar

from dpops.accounting.mechanisms import DpSgd, Gaussian, Mechanism
from dpops.accounting.mechanisms.searches import Selection, ThresholdedHistogram

if TYPE_CHECKING:
    from dpops.noise.histogram import HistogramQuota

Kind = TypeVar("Kind", DpSgd, Gaussian, Selection, ThresholdedHistogram)


class ChargedNoise:
    """The mechanisms of one charge, each of which can be taken once.

    This is the only source of noise scales, so no caller can use less noise than was charged for.
    """

    def __init__(self, mechanisms: Mapping[str, Mechanism]) -> None:
        self._unused = dict(mechanisms)
        self._quotas: dict[str, HistogramQuota] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._unused or name in self._quotas

    def take(self, name: str, kind: type[Kind]) -> Kind:
        """Remove and return the named mechanism, which the caller may run once."""
        if not isinstance(mechanism := self._unused.pop(name, None), kind):
            raise RuntimeError(f'No unused {kind.__name__} named "{name}" was charged for.')
        return mechanism

    def histograms(self, name: str) -> "HistogramQuota":
        """Return the histogram quota of the named Gaussian. All callers share one quota."""
        from dpops.noise.histogram import HistogramQuota

        if name not in self._quotas:
            self._quotas[name] = HistogramQuota(self.take(name, Gaussian))
        return self._quotas[name]
