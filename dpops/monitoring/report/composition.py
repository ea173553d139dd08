"""The ε of a budget's history under four composition methods, for comparison.

Each method assumes that the sequence of mechanisms was fixed in advance, so none of these values is
the guarantee. The budget's limit is.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dpops.accounting import pld
from dpops.accounting.curve import Curve
from dpops.accounting.mechanisms import Mechanism
from dpops.ledger.blocks import blocks_of, overlaps

_METHODS = {
    "basic": (
        "Basic",
        "Each of a block's k mechanisms gets δ/k, and its ε at that δ from its own Rényi curve. "
        "The ε's are added. Here and in advanced composition, δ is what approximate-DP releases "
        "leave.",
    ),
    "advanced": (
        "Advanced",
        "Half of δ is slack, and each of a block's k mechanisms gets δ/2k (Dwork, Rothblum and "
        "Vadhan, 2010). It beats basic composition only over many small releases.",
    ),
    "renyi": (
        "Rényi",
        "The mechanisms' curves are added, and converted at the order that is best in hindsight. "
        "This is “ε spent”.",
    ),
    "pld": (
        "Privacy loss distribution (PLD)",
        "dp-accounting convolves the mechanisms' distributions, on a grid of 0.0001 and erring "
        "towards more loss.",
    ),
}


@dataclass(frozen=True)
class PaidMechanisms:
    """One entry of a charge. `groups` are the groups that it read, or None for everyone."""

    block: str
    mechanism: Mechanism
    curve: Curve
    groups: Sequence[str] | None = None


@dataclass(frozen=True)
class Composition:
    """One method's ε, for the block where it is highest.

    If the method gives no result, `epsilon` is None and `left_out` says why.
    """

    method: str
    title: str
    assumes: str
    epsilon: float | None
    block: str | None
    left_out: str | None = None


def compositions(history: Sequence[PaidMechanisms], delta: float) -> list[Composition]:
    """Compose a history by basic, advanced, Rényi and PLD composition."""
    blocks = _candidates(history)
    curves = {name: [paid.curve for paid in block] for name, block in blocks.items()}
    renyi = {name: sum(block, Curve()).epsilon(delta) for name, block in curves.items()}
    mechanisms = {name: [paid.mechanism for paid in block] for name, block in blocks.items()}
    try:
        by_pld = _worst("pld", pld.epsilons(mechanisms, delta, max(renyi.values())))
    except pld.LeftOut as why:
        by_pld = Composition("pld", *_METHODS["pld"], None, None, str(why))
    return [
        _worst("basic", {name: _basic(block, delta) for name, block in curves.items()}),
        _worst("advanced", {name: _advanced(block, delta) for name, block in curves.items()}),
        _worst("renyi", renyi),
        by_pld,
    ]


def _candidates(history: Sequence[PaidMechanisms]) -> dict[str, list[PaidMechanisms]]:
    """Return the entries of each block that could have the highest ε.

    Adding a mechanism never lowers a composition, so a block is skipped if its entries are a subset
    of another block's. This saves time, as most groups repeat an earlier group's history.
    """
    kinds: dict[tuple[Mechanism, Curve], int] = {}
    held = defaultdict(list)
    for paid in history:
        kind = kinds.setdefault((paid.mechanism, paid.curve), len(kinds))
        for block in blocks_of(paid.block, paid.groups):
            held[block].append((kind, paid))
    places = {
        name: [one for block in blocks for one in held[block]]
        for name, blocks in overlaps(held).items()
    }
    kept: dict[str, Counter[int]] = {}
    for name in sorted(places, key=lambda name: -len(places[name])):
        counted = Counter(kind for kind, _ in places[name])
        if not any(counted <= other for other in kept.values()):
            kept[name] = counted
    return {name: [paid for _, paid in places[name]] for name in kept}


def _worst(method: str, by_block: Mapping[str, float]) -> Composition:
    block = max(by_block, key=lambda name: by_block[name])
    if not all(0 <= epsilon < 1e9 for epsilon in by_block.values()):
        return Composition(method, *_METHODS[method], None, None, "It gives no bound below 1e9.")
    return Composition(method, *_METHODS[method], by_block[block], block)


def _delta_left(curves: Sequence[Curve], delta: float) -> float:
    """Return the δ left to divide after approximate-DP releases have taken their own."""
    return delta - math.fsum(curve.delta for curve in curves)


def _epsilons(curves: Sequence[Curve], shared: float) -> list[float]:
    """Convert each curve to an ε, at an equal part of the δ in `shared`."""
    return [Curve(curve.costs).epsilon(shared / len(curves)) for curve in curves]


def _basic(curves: Sequence[Curve], delta: float) -> float:
    return math.fsum(_epsilons(curves, _delta_left(curves, delta)))


def _advanced(curves: Sequence[Curve], delta: float) -> float:
    """Dwork and Roth (2014), Theorem 3.20, in its form for unequal ε's."""
    slack = _delta_left(curves, delta) / 2
    each = _epsilons(curves, slack)
    if max(each, default=0) > 100:
        return math.inf
    spread = math.sqrt(-2 * math.log(slack) * math.fsum(epsilon**2 for epsilon in each))
    return spread + math.fsum(epsilon * math.expm1(epsilon) for epsilon in each)
