"""The schema: the features and the label, declared before any row is read."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, Discriminator, Field, Tag, model_validator

from dpops.project.section import Cells, Name, Number, Section, casefolded

MAX_FEATURES = 2_000
MAX_VALUES = 10_000
MAX_CLASSES = 1_000
_MAX_BOUND = 1e30


def _checked_range(bounds: tuple[float, float]) -> tuple[float, float]:
    low, high = bounds
    if not -_MAX_BOUND <= low < high <= _MAX_BOUND:
        raise ValueError(f"must be [low, high] with low below high, both within ±{_MAX_BOUND:g}")
    return bounds


def _distinct(values: tuple[str, ...]) -> tuple[str, ...]:
    if len({casefolded(value) for value in values}) < len(values):
        raise ValueError("lists a value twice (letter case and outer spaces do not count)")
    return values


Range = Annotated[tuple[Number, Number], AfterValidator(_checked_range)]
Values = Annotated[Cells, Field(min_length=1, max_length=MAX_VALUES), AfterValidator(_distinct)]


class DeclaredFeature(Section):
    """A feature whose range or values the project file gives."""

    range: Range | None = None
    values: Values | None = None

    @model_validator(mode="before")
    @classmethod
    def _is_table(cls, given: Any) -> Any:
        if not isinstance(given, dict | DeclaredFeature):
            raise ValueError(_KINDS)
        return given

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.range is None) == (self.values is None):
            raise ValueError(_KINDS)
        return self


_KINDS = 'must be { range = [low, high] }, { values = [...] }, "number" or "category"'
Task = Literal["binary", "classes", "regression"]
Feature = Annotated[
    Annotated[DeclaredFeature, Tag("")] | Annotated[Literal["number", "category"], Tag("word")],
    Discriminator(lambda given: "word" if given in ("number", "category") else ""),
]


def is_number(feature: Feature) -> bool:
    return feature == "number" or (
        isinstance(feature, DeclaredFeature) and feature.range is not None
    )


def listed_values(feature: Feature) -> tuple[str, ...]:
    """The values that the project file lists for a feature. A number or a category has none."""
    return feature.values or () if isinstance(feature, DeclaredFeature) else ()


class Label(Section):
    """The `[label]` table: the column to predict, and its positive values, classes or range."""

    column: Name
    positive: Values | None = None
    classes: Annotated[Values, Field(min_length=2, max_length=MAX_CLASSES)] | None = None
    range: Range | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if [self.positive, self.classes, self.range].count(None) != 2:
            raise ValueError("needs exactly one of positive, classes and range")
        return self

    @property
    def task(self) -> Task:
        return "binary" if self.positive else "classes" if self.classes else "regression"

    def asks_the_same_as(self, other: "Label") -> bool:
        """Whether a model of the other label can be compared with a model of this one."""
        own, its = ((casefolded(of.column), of.task, of.classes) for of in (self, other))
        positives = [set(map(casefolded, of.positive or [""])) for of in (self, other)]
        return own == its and not positives[0].isdisjoint(positives[1])

    @property
    def names(self) -> tuple[str, ...]:
        """The classes, in the order of their numbers."""
        return ("negative", "positive") if self.positive else self.classes or ()


class Columns(BaseModel, frozen=True):
    """The columns to read from the data. If `label` is None, no label column is needed."""

    features: dict[str, Feature]
    label: Label | None = None


class Schema(Columns, frozen=True):
    """How one model reads its columns.

    It is stored in the model's card, so later edits to the project file do not affect the model.
    """

    label: Label
    missing: tuple[str, ...] = ()
    found_ranges: dict[str, tuple[float, float]] = {}
    # Whether a listed value that is also in `missing` counts as that value. Cards that lack this
    # key belong to models that read it as missing, and drift must be counted as they counted it.
    listed_before_missing: bool = False

    def range_of(self, name: str) -> tuple[float, float] | None:
        """Return a feature's declared or estimated range, or None if it has neither."""
        feature = self.features[name]
        return (
            feature.range if isinstance(feature, DeclaredFeature) else self.found_ranges.get(name)
        )

    def lacks(self, other: Columns) -> dict[str, Feature]:
        """The features of `other` that this schema does not read, or reads as another kind."""
        return {
            name: feature
            for name, feature in other.features.items()
            if name not in self.features or is_number(feature) != is_number(self.features[name])
        }

    def without_range(self) -> list[str]:
        """The "number" features whose range is yet to be found."""
        numbers = (name for name, feature in self.features.items() if feature == "number")
        return [name for name in numbers if name not in self.found_ranges]
