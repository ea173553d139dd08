"""What a boosted model hands on to the next cycle. All of it was noised under a charge."""

import json
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass

import numpy as np

from dpops.learners.boosted.ensemble import Ensemble
from dpops.learners.boosted.evidence import Evidence
from dpops.learners.boosted.losses import Loss

MODEL = "assets.extra/boosted.json"
_EVIDENCE = "assets.extra/evidence.json"


@dataclass(frozen=True)
class Knowledge:
    """A model, the evidence behind each of its curves, and the loss that it was fitted with."""

    model: Ensemble
    evidence: dict[str, Evidence]
    loss: Loss

    def about(self, features: Collection[str]) -> "Knowledge":
        """Keep only the terms of these features. The other curves' means go to the intercept."""
        model = self.model
        kept = {name: of for name, of in self.evidence.items() if name in features}
        means = (of.shares @ model.curves[n] for n, of in self.evidence.items() if n not in kept)
        trees = {
            tree: leaves
            for tree, leaves in model.trees.items()
            if all(split.feature in kept for split in tree)
        }
        curves = {name: model.curves[name] for name in kept}
        return Knowledge(Ensemble(sum(means, model.intercept), curves, trees), kept, self.loss)

    def to_files(self) -> dict[str, bytes]:
        stored = {
            "loss": asdict(self.loss),
            "curves": {name: asdict(of) for name, of in self.evidence.items()},
        }
        text = json.dumps(stored, default=np.ndarray.tolist)
        return {MODEL: self.model.to_json(), _EVIDENCE: text.encode()}

    @classmethod
    def from_files(cls, files: Mapping[str, bytes]) -> "Knowledge":
        stored = json.loads(files[_EVIDENCE])
        evidence = {
            name: Evidence(**of | {key: np.array(of[key]) for key in ("gradient", "curvature")})
            for name, of in stored["curves"].items()
        }
        return cls(Ensemble.from_json(files[MODEL]), evidence, Loss(**stored["loss"]))
