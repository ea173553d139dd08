"""A model's card: how it reads columns, so that it never depends on today's project file."""

from pydantic import BaseModel, Field

from dpops.ledger.stored_results import Estimate
from dpops.project.schema import DeclaredFeature, Feature, Label


class Schema(BaseModel, frozen=True):
    features: dict[str, Feature]
    label: Label
    missing: tuple[str, ...] = ()
    found_ranges: dict[str, tuple[float, float]] = {}
    # Whether a listed value that is also in `missing` counts as that value. Cards that lack this
    # key belong to models that read it as missing, and drift must be counted as they counted it.
    listed_before_missing: bool = False

    def range_of(self, name: str) -> tuple[float, float] | None:
        feature = self.features[name]
        return (
            feature.range if isinstance(feature, DeclaredFeature) else self.found_ranges.get(name)
        )

    def without_range(self) -> list[str]:
        """The "number" features whose range is yet to be found."""
        numbers = (name for name, feature in self.features.items() if feature == "number")
        return [name for name in numbers if name not in self.found_ranges]


class Card(BaseModel, frozen=True, populate_by_name=True):
    table_schema: Schema = Field(validation_alias="encoding", serialization_alias="encoding")
    # Equal for two models exactly when one's weights can start the other.
    architecture: str
    people: Estimate | None = None
    warm_start: str | None = None
    # Marks of the files that it was trained on.
    files: tuple[str, ...] = ()
    # Digests of the arrays that its training changed, by which a later run knows its start.
    weights: tuple[str, ...] = ()
