"""Puts a model's effects into words and lines, for the terminal and for its page."""

from collections.abc import Sequence
from dataclasses import dataclass

from dpops.gate.findings import training_passed_its_audits
from dpops.ledger.tables import ModelRow
from dpops.project.card import TableCard, read_card
from dpops.project.effects import Effect, stored_effects
from dpops.project.schema import Schema, listed_values
from dpops.targets.artifact import Artifact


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
        label = schema.label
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
        kind, names = "number", [f"≤ {edge:.6g}" for edge in effect.edges]
        names.append(f"> {effect.edges[-1]:.6g}")
    elif listed := listed_values(schema.features[effect.feature]):
        kind, names = "listed", [*listed, "(other)"]
    else:
        kind, names = "hashed", ["(lowest)", "(highest)"]
        changes = [tuple(map(end, zip(*changes, strict=True))) for end in (min, max)]
    points = [*map(Point, names, changes), Point("(missing)", of_missing)]
    return FeatureEffect(effect.feature, kind, effect.strength, points)
