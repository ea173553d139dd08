"""Blocks (the parts into which a budget's people are divided) and the spend on each.

A block is `train` or `holdout`, and `all` means both. In a budget that renews, a block can be
limited to one group, as in `GROUP/train`. A name without a group applies to every group, including
future ones.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from dpops.accounting.curve import Curve
from dpops.accounting.filter import Filter

TRAIN, HOLDOUT, ALL_BLOCKS = "train", "holdout", "all"
_ZERO = Curve()


def blocks_of(block: str, groups: Sequence[str] | None) -> list[str]:
    """Return the blocks that an entry is charged to, if its charge reads only these groups."""
    return [block] if groups is None else [f"{group}/{block}" for group in groups]


def overlaps(blocks: Iterable[str]) -> dict[str, list[str]]:
    """Map each disjoint set of people, such as `GROUP/train`, to the blocks that include it."""
    named = set(blocks)
    groups = {block.rpartition("/")[0] for block in named} - {""} or {""}
    halves = {block.rpartition("/")[2] for block in named} - {ALL_BLOCKS} or {ALL_BLOCKS}
    return {
        f"{group}/{half}".removeprefix("/"): sorted(
            named & {ALL_BLOCKS, half, f"{group}/{ALL_BLOCKS}", f"{group}/{half}"}
        )
        for group in sorted(groups)
        for half in sorted(halves)
    }


@dataclass(frozen=True)
class Spend:
    """The total Rényi curve of each block.

    Its methods report on the person who has spent the most.
    """

    by_block: Mapping[str, Curve] = field(default_factory=dict)

    def plus(self, costs: Iterable[tuple[str, Curve]]) -> "Spend":
        totals = dict(self.by_block)
        for block, curve in costs:
            totals[block] = totals.get(block, _ZERO) + curve
        return Spend(totals)

    def of_group(self, group: str | None) -> "Spend":
        """Return what one group has spent or, given None, what a new person starts with."""
        parts = ((*block.rpartition("/"), curve) for block, curve in self.by_block.items())
        return Spend().plus((half, curve) for of, _, half, curve in parts if of in ("", group))

    def used(self, limit: Filter) -> float:
        return max(map(limit.share, self._person_totals))

    def within(self, limit: Filter) -> bool:
        return all(map(limit.admits, self._person_totals))

    def epsilon(self, delta: float) -> float:
        return max(curve.epsilon(delta) for curve in self._person_totals)

    @property
    def delta(self) -> float:
        """The δ that approximate-DP releases have used, out of the budget's `delta_aside`."""
        return max(curve.delta for curve in self._person_totals)

    @cached_property
    def _person_totals(self) -> list[Curve]:
        parts = overlaps(self.by_block).values()
        return [sum((self.by_block[block] for block in part), _ZERO) for part in parts]
