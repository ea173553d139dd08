"""The interface of a release kind: what a learner produces, and how that is measured.

To add one, write a class with these members and name it as a learner's `produces`. Its module must
import without NumPy. The tests in `tests/kinds` are its contract.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from dpops.ledger.stored_results import Measurement
from dpops.noise.charged import ChargedNoise
from dpops.project.schema import Schema, Task

if TYPE_CHECKING:
    from dpops.data.population import Population
    from dpops.measure.predictions import Predictor


class Demand(NamedTuple):
    """Some noised histograms of one block, and the part of that block's budget share they take."""

    block: str
    weight: float
    histograms: int


class Request(NamedTuple):
    """What a cycle is to measure.

    Attributes:
        task: The kind of label. Only a synthetic table may have none.
        compared: Whether there is a release in service to compare the new one with.
        subgroup_columns: The features for whose listed values quality is measured apart.
    """

    task: Task | None
    compared: bool = False
    subgroup_columns: Sequence[str] = ()


class Loaded(NamedTuple):
    """A stored release that is ready to score rows."""

    digest: str
    schema: Schema
    predictor: "Predictor"


class ReleaseKind(Protocol):
    def demands(self, request: Request) -> Mapping[str, Demand]:
        """What `measure` must be charged for, by name. The held-out block's weights add up to 1."""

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
        """Measure quality and run the attacks, reading each block only through its own demands.

        The project file may have changed since the charge, so what was not paid for is left out.
        """
