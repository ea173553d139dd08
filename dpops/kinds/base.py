"""The interface of a release kind: what a learner produces, and how that is measured.

To add one, write a class with these members and name it as a learner's `produces`. Its module must
import without NumPy. The tests in `tests/kinds` are its contract.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple, Protocol

from dpops.ledger.stored_results import Measurement
from dpops.noise.charged import ChargedNoise
from dpops.project.schema import Label, Task

if TYPE_CHECKING:
    from dpops.data.population import Population
    from dpops.measure.predictions import Predictor


class Demand(NamedTuple):
    """Some noised histograms of one block, and the part of that block's budget share they take."""

    block: str
    weight: float
    histograms: int


class ReleaseKind(Protocol):
    def demands(self, task: Task) -> Mapping[str, Demand]:
        """What `measure` must be charged for, by name. The held-out block's weights add up to 1."""

    def measure(
        self,
        loaded: "Predictor",
        label: Label,
        people: "Population",
        noise: ChargedNoise,
        delta: float,
    ) -> Measurement:
        """Measure quality and run the attacks, reading each block only through its own demands."""
