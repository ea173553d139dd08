"""What a stage or a whole cycle reports."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

Outcome = Literal[
    "checked",
    "charged",
    "trained",
    "measured",
    "passed",
    "deployed",
    "unchanged",
    "blocked",
    "awaiting_approval",
]


@dataclass(frozen=True)
class ModelSummary:
    """A cycle's model. `path` and `version` are None until it is deployed.

    Once it is measured, `figures` has its quality on held-out people, in the form of JSON.
    """

    digest: str
    epsilon: float
    path: str | None = None
    version: int | None = None
    serving: bool = False
    figures: dict[str, Any] | None = field(default=None, hash=False, repr=False)


@dataclass(frozen=True)
class CycleResult:
    """The outcome of a stage or of a whole cycle.

    A whole cycle ends `deployed`, `unchanged`, `blocked` or `awaiting_approval`. `reasons` say why
    it did not deploy, and `notes` are further remarks for the user.
    """

    outcome: Outcome
    cycle: str | None
    reasons: tuple[str, ...] = ()
    model: ModelSummary | None = None
    notes: tuple[str, ...] = ()
    rehearsal: bool = False

    @property
    def stops(self) -> bool:
        """Whether the stages after this one have nothing to do."""
        return self.outcome in ("unchanged", "blocked", "awaiting_approval")

    def to_json(self) -> dict[str, Any]:
        return {**asdict(self), "reasons": list(self.reasons), "notes": list(self.notes)}
