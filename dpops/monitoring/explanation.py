"""Puts a model's effects into words and lines, for the terminal and for its page."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from dpops.gate.findings import training_passed_its_audits
from dpops.ledger.tables import ModelRow
from dpops.project.card import TableCard, read_card
from dpops.project.effects import Effect, stored_effects
from dpops.project.schema import Schema, listed_values
from dpops.targets.artifact import Artifact

# The share of people, at each end of a number, whose bins are not shown.
_TAIL = 0.001


@dataclass(frozen=True)
class Point:
    """Some values of a feature, and the change that they make in each output."""

    values: str
    changes: tuple[float, ...]


@dataclass(frozen=True)
class FeatureEffect:
    """What a feature does to the score.

    Attributes:
        kind: "number", "listed", or "hashed" for a category whose values the model does not hold.
        strength: The size of its typical change.
    """

    feature: str
    kind: str
    strength: float
    points: list[Point]


@dataclass(frozen=True)
class Explanation:
    """A model's features, the strongest first. Each change is in `unit`, for one of `outputs`."""

    model: str
    unit: str
    outputs: tuple[str, ...]
    features: list[FeatureEffect]

    @classmethod
    def of(cls, digest: str, schema: Schema, effects: Sequence[Effect]) -> "Explanation":
        label = schema.predicted
        unit = f"units of {label.column}" if label.range else "log-odds"
        ordered = sorted(effects, key=lambda effect: -effect.strength)
        features = [_described(effect, schema) for effect in ordered]
        return cls(digest, unit, label.classes or (label.column,), features)


def stored_explanation(model: ModelRow) -> Explanation | None:
    """The explanation of a model whose export holds its effects, unless it may leak."""
    card = read_card(model.card)
    if not isinstance(card, TableCard) or not training_passed_its_audits(model):
        return None
    effects = stored_effects(Artifact.from_row(model).files())
    return Explanation.of(model.digest, card.table_schema, effects) if effects else None


def _described(effect: Effect, schema: Schema) -> FeatureEffect:
    *changes, of_missing = effect.changes
    if effect.edges is not None:
        # Bins reach far past the people's values, and the effects out there are only noise.
        below = [0, *accumulate(effect.shares[:-1])]
        kept = [
            at
            for at in range(len(changes))
            if min(below[at + 1], below[-1] - below[at]) >= _TAIL * below[-1]
        ]
        kind, names = "number", [_bin_name(effect.edges, at) for at in kept]
        changes = [changes[at] for at in kept]
    elif listed := listed_values(schema.features[effect.feature]):
        kind, names = "listed", [*listed, "(other)"]
    else:
        kind, names = "hashed", ["(lowest)", "(highest)"]
        changes = [tuple(map(end, zip(*changes, strict=True))) for end in (min, max)]
    points = [*map(Point, names, changes), Point("(missing)", of_missing)]
    return FeatureEffect(effect.feature, kind, effect.strength, points)


def _bin_name(edges: Sequence[float], at: int) -> str:
    # Zero has a bin of its own, whose lower edge is about -1e-9.
    names = [f"{round(edge, 8) + 0.0:,.7g}" for edge in edges[max(at - 1, 0) : at + 1]]
    if len(names) == 1:
        return f"> {names[0]}" if at else f"≤ {names[0]}"
    return " to ".join(dict.fromkeys(names))
