"""A synthetic table as a release kind."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from dpops import extras
from dpops.audit.attacks import TABLE_ATTACKS
from dpops.kinds.base import Demand, Loaded, Request
from dpops.ledger.blocks import HOLDOUT, TRAIN
from dpops.ledger.stored_results import Measurement
from dpops.noise.charged import ChargedNoise

if TYPE_CHECKING:
    from dpops.data.population import Population

_ATTACKS = len(TABLE_ATTACKS)


class TableKind:
    """A `ReleaseKind` that is measured by how its rows resemble members and held-out people."""

    def demands(self, request: Request) -> dict[str, Demand]:
        parts = {"marginal_error": (0.15, 2), "held_out_scores": (0.35, _ATTACKS)}
        parts |= {"quality": (0.42, 1)} if request.task else {}
        parts |= {"bin_edges": (0.08, 1)} if request.task == "binary" else {}
        total = sum(weight for weight, _ in parts.values())
        return {
            "member_scores": Demand(TRAIN, 0.02, _ATTACKS),
            **{name: Demand(HOLDOUT, weight / total, n) for name, (weight, n) in parts.items()},
        }

    def measure(
        self,
        candidate: Loaded,
        people: "Population",
        noise: ChargedNoise,
        delta: float,
        *,
        serving: Loaded | None = None,
        subgroup_columns: Sequence[str] = (),
    ) -> Measurement:
        extras.require("synthetic")
        from dpops.kinds.table_measurement import measure_table

        return measure_table(candidate, people, noise, delta)
