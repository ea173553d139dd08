"""The reference that new data is compared with to measure drift."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from dpops.ledger.stored_results import Estimate, Profile
from dpops.project.schema import Schema
from dpops.sources.base import Delivery, Partition

if TYPE_CHECKING:
    from dpops.measure.predictions import Predictor


@dataclass(frozen=True)
class DriftReference:
    """The deployed model and the noised histograms of its data. `load` loads the model."""

    digest: str
    schema: Schema
    profile: Profile
    load: Callable[[], "Predictor"]
    contents: str | None = None
    people: Estimate | None = None

    def unseen(self, delivery: Delivery) -> list[Partition]:
        """The partitions that the model was not trained on."""
        return [part for part in delivery.partitions if part.mark not in self.profile.files]
