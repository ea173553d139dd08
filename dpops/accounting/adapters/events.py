"""dp-accounting's events, read as that library's default does: for adding or removing a person.

An event checks none of its numbers, so each goes through a mechanism that does.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from dpops import arguments
from dpops.accounting.adapters.runs import together
from dpops.accounting.mechanisms import DpSgd, Gaussian, Laplace, Mechanism
from dpops.accounting.mechanisms.guarantees import PureDp, Zcdp
from dpops.accounting.validation import MAX_REPEATS
from dpops.errors import InputError

_REPLACE_ONE = (
    "its guarantee is for replacing a person's data, and a budget's is for adding or removing a "
    "person."
)
_FIXED_SIZE = f"{_REPLACE_ONE} Use Poisson sampling, or dpops.ShuffledSgd for shuffled epochs."
_CAUSES = {
    "NonPrivateDpEvent": "it is not differentially private, so no budget can pay for it.",
    "SampledWithoutReplacementDpEvent": _FIXED_SIZE,
    "SampledWithReplacementDpEvent": _FIXED_SIZE,
    "RandomizedResponseDpEvent": (
        f"{_REPLACE_ONE} Over a public roster, use dpops.RandomizedResponse(roster=True)."
    ),
    "SingleEpochTreeAggregationDpEvent": (
        f"{_REPLACE_ONE} Over a public roster, give its ρ to dpops.Zcdp(replace_one=True)."
    ),
}
_UNKNOWN = "dpops has no price for it. State its guarantee with dpops.Zcdp or dpops.ApproxDp."


def from_event(event: object) -> Mechanism:
    runs: Counter[Mechanism] = Counter()
    for single, times in _singles(event):
        runs[_mechanism(single)] += times
    return together(runs)


def _name(event: object) -> str:
    """The class's name. A subclass from elsewhere may mean anything, so it matches no case."""
    kind = type(event)
    ours = kind.__module__.startswith("dp_accounting.")
    return kind.__name__ if ours else f"{kind.__module__}.{kind.__name__}"


def _singles(whole: object) -> Iterator[tuple[Any, int]]:
    """The events under all composition, with their counts. A training loop can nest thousands."""
    waiting: list[tuple[Any, int]] = [(whole, 1)]
    while waiting:
        event, times = waiting.pop()
        match _name(event):
            case "ComposedDpEvent":
                if not isinstance(event.events, list | tuple):
                    raise InputError("A ComposedDpEvent's events must be a list.")
                waiting += [(part, times) for part in reversed(event.events)]
            case "SelfComposedDpEvent":
                count = arguments.whole_number("count", event.count, 0, MAX_REPEATS)
                waiting.append((event.event, times * count))
            case name if name != "NoOpDpEvent":
                yield event, times


def _mechanism(event: Any) -> Mechanism:
    match name := _name(event):
        case "GaussianDpEvent":
            return Gaussian(noise_multiplier=event.noise_multiplier)
        case "LaplaceDpEvent":
            return Laplace(noise_multiplier=event.noise_multiplier)
        case "DiscreteLaplaceDpEvent":
            each = arguments.number("noise_parameter", event.noise_parameter, 1e-18, 1e4)
            sensitivity = arguments.whole_number("sensitivity", event.sensitivity, 1, 2**53)
            return PureDp(epsilon=each * sensitivity)
        case "ZCDpEvent" if event.xi == 0:
            return Zcdp(rho=event.rho)
        case "PoissonSampledDpEvent":
            noise = _noise_on_one_sample(event.event)
            return DpSgd(sampling_rate=event.sampling_probability, noise_multiplier=noise, steps=1)
    raise InputError(f"{name} cannot be charged: {_CAUSES.get(name, _UNKNOWN)}")


def _noise_on_one_sample(event: object) -> float:
    """Gaussians on the same sample are one Gaussian, whose precision is the sum of theirs."""
    noises = []
    for single, times in _singles(event):
        if not isinstance(inner := _mechanism(single), Gaussian):
            raise InputError(
                "dpops prices a Poisson sample only under Gaussian noise. Pass the inner event, "
                "which is charged without the gain from sampling."
            )
        if times:
            noises.append(inner.noise_multiplier / times**0.5)
    if not noises:
        raise InputError("A PoissonSampledDpEvent holds no release, so there is nothing to charge.")
    return float(noises[0] if len(noises) == 1 else sum(noise**-2 for noise in noises) ** -0.5)
