"""One history's ε under four theorems. Each needs a schedule that was fixed in advance, so none
is the guarantee."""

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
    block: str
    mechanism: Mechanism
    curve: Curve
    groups: Sequence[str] | None = None


@dataclass(frozen=True)
class Composition:
    """`epsilon` is None exactly when `left_out` says why."""

    method: str
    title: str
    assumes: str
    epsilon: float | None
    block: str | None
    left_out: str | None = None


def compositions(history: Sequence[PaidMechanisms], delta: float) -> list[Composition]:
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
    """What was paid in each block, less the blocks that paid only a part of what another did.

    No composition falls when a mechanism is added, and most groups repeat an earlier one's history.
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
    """Approximate-DP releases keep their own δ, so only the rest can be shared out."""
    return delta - math.fsum(curve.delta for curve in curves)


def _each(curves: Sequence[Curve], shared: float) -> list[float]:
    return [Curve(curve.costs).epsilon(shared / len(curves)) for curve in curves]


def _basic(curves: Sequence[Curve], delta: float) -> float:
    return math.fsum(_each(curves, _delta_left(curves, delta)))


def _advanced(curves: Sequence[Curve], delta: float) -> float:
    """Dwork and Roth (2014), Theorem 3.20, in its form for unequal ε's."""
    slack = _delta_left(curves, delta) / 2
    each = _each(curves, slack)
    if max(each, default=0) > 100:
        return math.inf
    spread = math.sqrt(-2 * math.log(slack) * math.fsum(epsilon**2 for epsilon in each))
    return spread + math.fsum(epsilon * math.expm1(epsilon) for epsilon in each)
