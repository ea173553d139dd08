"""Blocks, and what was spent on the people in each.

A block is `train` or `holdout` or, in a budget that renews, either one of a group: `GROUP/train`.
`all` stands for both, and a name with no group for every group, future ones included.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from dpops.accounting.curve import Curve
from dpops.accounting.filter import Filter

TRAIN, HOLDOUT, ALL_BLOCKS = "train", "holdout", "all"
_NOTHING = Curve()


def blocks_of(block: str, groups: Sequence[str] | None) -> list[str]:
    """Where an entry counts, if its charge reads only these groups."""
    return [block] if groups is None else [f"{group}/{block}" for group in groups]


def overlaps(blocks: Iterable[str]) -> dict[str, list[str]]:
    """For each place that a person can be in, those of the blocks that hold them."""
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
    """Curves by block. Its figures are those of the worst-off person."""

    by_block: Mapping[str, Curve] = field(default_factory=dict)

    def plus(self, costs: Iterable[tuple[str, Curve]]) -> "Spend":
        totals = dict(self.by_block)
        for block, curve in costs:
            totals[block] = totals.get(block, _NOTHING) + curve
        return Spend(totals)

    def of_group(self, group: str | None) -> "Spend":
        """What one group has spent or, given None, what a newcomer starts with."""
        parts = ((*block.rpartition("/"), curve) for block, curve in self.by_block.items())
        return Spend().plus((half, curve) for of, _, half, curve in parts if of in ("", group))

    def used(self, limit: Filter) -> float:
        return max(map(limit.share, self._each))

    def within(self, limit: Filter) -> bool:
        return all(map(limit.admits, self._each))

    def epsilon(self, delta: float) -> float:
        return max(curve.epsilon(delta) for curve in self._each)

    @property
    def delta(self) -> float:
        """What approximate-DP releases have taken of the δ that is set aside."""
        return max(curve.delta for curve in self._each)

    @cached_property
    def _each(self) -> list[Curve]:
        parts = overlaps(self.by_block).values()
        return [sum((self.by_block[block] for block in part), _NOTHING) for part in parts]
