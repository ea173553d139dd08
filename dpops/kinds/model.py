"""A predictive model as a release kind."""

from typing import TYPE_CHECKING

from dpops.audit.attacks import histograms_for
from dpops.kinds.base import Demand
from dpops.ledger.blocks import HOLDOUT, TRAIN
from dpops.ledger.stored_results import Measurement
from dpops.noise.charged import ChargedNoise
from dpops.project.schema import Label, Task

if TYPE_CHECKING:
    from dpops.data.population import Population
    from dpops.measure.predictions import Predictor


class ModelKind:
    """A `ReleaseKind` that is measured by its predictions for members and held-out people."""

    def demands(self, task: Task) -> dict[str, Demand]:
        attacks = histograms_for(task)
        return {
            "member_scores": Demand(TRAIN, 0.05, attacks),
            "bin_edges": Demand(HOLDOUT, 0.15, attacks + (task == "binary")),
            "quality": Demand(HOLDOUT, 0.42, 1),
            "held_out_scores": Demand(HOLDOUT, 0.43, attacks),
        }

    def measure(
        self,
        loaded: "Predictor",
        label: Label,
        people: "Population",
        noise: ChargedNoise,
        delta: float,
    ) -> Measurement:
        from dpops.audit.measurement import measure_scores, score_people

        members, held_out = (score_people(loaded, label, r) for r in (people.train, people.holdout))
        return measure_scores(members, held_out, noise, label.names, delta)
