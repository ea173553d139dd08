"""What a registry may show beside a model: the ledger's facts and noised figures, and no more."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from dpops.ledger import models
from dpops.ledger.tables import ModelRow


@dataclass(frozen=True)
class Provenance:
    tags: Mapping[str, str] = field(default_factory=dict)
    figures: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def from_row(cls, model: ModelRow, verdict: str) -> "Provenance":
        budget = model.charge.budget
        figures: dict[str, float] = {}
        tags = {
            "epsilon": repr(model.epsilon),
            "delta": repr(budget.delta),
            "budget": budget.name,
            "budget_epsilon": repr(budget.epsilon),
            "verdict": verdict,
        }
        if measured := models.latest_measurement(model):
            for name, found in {**measured.quality, "attack_auc": measured.attack_auc}.items():
                if found:
                    figures |= {
                        name: found.value,
                        f"{name}_low": found.low,
                        f"{name}_high": found.high,
                    }
        return cls(tags, figures)
