"""A predictive model as a release kind."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from dpops.audit.attacks import histograms_for
from dpops.kinds.base import Demand, Loaded, Request
from dpops.ledger.blocks import HOLDOUT, TRAIN
from dpops.ledger.stored_results import Measurement
from dpops.noise.charged import ChargedNoise

if TYPE_CHECKING:
    from dpops.data.population import Population

# Parts of the held-out block's share. A comparison is paid out of the part for quality, so that it
# never makes an audit less conclusive.
_EDGES, _ATTACKS, _QUALITY = 0.15, 0.43, 0.42
_COMPARISON, _SERVING_ROC = 0.095, 0.02
_EACH_SUBGROUP_COLUMN, _ALL_SUBGROUP_COLUMNS = 0.15, 0.3


class ModelKind:
    """A `ReleaseKind` that is measured by its predictions for members and held-out people."""

    def demands(self, request: Request) -> dict[str, Demand]:
        assert request.task
        attacks, binary = histograms_for(request.task), request.task == "binary"
        comparing = {"comparison": _COMPARISON} if request.compared else {}
        comparing |= {"serving_quality": _SERVING_ROC} if request.compared and binary else {}
        parts = {
            # With a yes-or-no label each model's ranks take one, and the attack by class none.
            "bin_edges": (_EDGES, attacks + (binary and request.compared)),
            "quality": (_QUALITY - sum(comparing.values()), 1),
            "held_out_scores": (_ATTACKS, attacks),
            **{name: (weight, 1) for name, weight in comparing.items()},
        }
        columns = len(request.subgroup_columns)
        apart = min(_ALL_SUBGROUP_COLUMNS, _EACH_SUBGROUP_COLUMN * columns)
        return {
            "member_scores": Demand(TRAIN, 0.05, attacks),
            **{name: Demand(HOLDOUT, w * (1 - apart), n) for name, (w, n) in parts.items()},
            **({"subgroups": Demand(HOLDOUT, apart, columns)} if columns else {}),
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
        from dpops.kinds.model_measurement import measure_model

        return measure_model(candidate, people, noise, delta, serving, subgroup_columns)
