"""The schema: the features and the label, declared before any row is read."""

from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, Discriminator, Field, Tag, model_validator

from dpops.errors import InputError
from dpops.project.domains import Domain, days_expression
from dpops.project.expression_syntax import MAX_LENGTH
from dpops.project.expressions import Node, Type, compile_expression
from dpops.project.section import Cells, LongText, Name, Number, Section, casefolded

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


Expression = Annotated[LongText, Field(min_length=1, max_length=MAX_LENGTH)]
Range = Annotated[tuple[Number, Number], AfterValidator(_checked_range)]
Values = Annotated[Cells, Field(min_length=1, max_length=MAX_VALUES), AfterValidator(_distinct)]


class DeclaredFeature(Section):
    """A feature whose range, values or expression the project file gives."""

    range: Range | None = None
    values: Values | None = None
    expr: Expression | None = None
    kind: Literal["number", "category"] | None = None

    @model_validator(mode="before")
    @classmethod
    def _is_table(cls, given: Any) -> Any:
        if not isinstance(given, dict | DeclaredFeature):
            raise ValueError(_KINDS)
        return given

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        kinds = {self.kind, self.range and "number", self.values and "category"} - {None}
        if len(kinds) > 1 or not (self.range or self.values or self.expr):
            raise ValueError(_KINDS)
        return self


_KINDS = (
    'must be { range = [low, high] }, { values = [...] }, { expr = "..." }, "number" or "category"'
)
Task = Literal["binary", "classes", "regression"]
Feature = Annotated[
    Annotated[DeclaredFeature, Tag("")] | Annotated[Literal["number", "category"], Tag("word")],
    Discriminator(lambda given: "word" if given in ("number", "category") else ""),
]


def is_number(feature: Feature) -> bool:
    if isinstance(feature, DeclaredFeature):
        return feature.values is None and feature.kind != "category"
    return feature == "number"


def listed_values(feature: Feature) -> tuple[str, ...]:
    """The values that the project file lists for a feature. A number or a category has none."""
    return feature.values or () if isinstance(feature, DeclaredFeature) else ()


def declared_range(feature: Feature) -> tuple[float, float] | None:
    return feature.range if isinstance(feature, DeclaredFeature) else None


def expression_of(feature: Feature) -> str | None:
    """The SQL of a derived feature, or None for one that is a column as it stands."""
    return feature.expr if isinstance(feature, DeclaredFeature) else None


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


def label_as_feature(label: Label) -> Feature:
    """The label's column as one more column of a synthetic table."""
    return (
        "category" if label.positive else DeclaredFeature(values=label.classes, range=label.range)
    )


class Columns(BaseModel, frozen=True):
    """What to read from the data. If `label` is None, no label column is needed.

    Attributes:
        dates: The format of each column that holds dates.
        missing: The cells that stand for no value.
        favoured: The label of a synthetic table, whose column is one of the features.
    """

    features: dict[str, Feature]
    label: Label | None = None
    dates: dict[str, str] = {}
    missing: tuple[str, ...] = ()
    favoured: Label | None = None

    def holds_days(self, name: str) -> bool:
        """Whether a feature is a column of dates that a synthetic table writes as dates."""
        return expression_of(self.features[name]) == days_expression(name)

    def label_values(self, name: str) -> tuple[str, ...]:
        """The values that `[label]` names, if this is a synthetic table's label."""
        label = self.favoured
        return (label.positive or label.classes or ()) if label and label.column == name else ()

    def compiled(self, sql: str, wanted: Type) -> Node:
        """Compile an expression over the raw columns, or raise `ValueError`."""
        declared: dict[str, Type] = {
            casefolded(name): "number" if is_number(feature) else "text"
            for name, feature in self._plain().items()
        }
        declared |= {casefolded(name): "date" for name in self.dates}
        return _compiled(sql, tuple(declared.items()), wanted)

    def derivation(self, name: str) -> Node | None:
        """The compiled expression of a feature, if it is derived."""
        sql = expression_of(feature := self.features[name])
        return self.compiled(sql, "number" if is_number(feature) else "text") if sql else None

    def inputs(self, where: str | None = None) -> dict[str, Feature]:
        """The raw columns that the features, and this row filter, are computed from.

        A column that only expressions read is a number if they all compute with it, else text.
        """
        found, uses = self._plain(), _uses(self._expressions(where))
        for folded in uses.keys() & set(map(casefolded, found)):
            del uses[folded]
        for name, types in uses.values():
            found[name] = "number" if "number" in types and "text" not in types else "category"
        return found

    def cut_columns(self, where: str | None) -> set[str]:
        """The folded names of the columns that `substr` reads, where a leading zero counts."""
        return set(_uses(cut for node in self._expressions(where) for cut in node.find("substr")))

    def read_as_text(self, where: str | None) -> set[str]:
        """The folded names of the columns whose spelling may count, even if they hold dates."""
        uses = _uses(self._expressions(where))
        return {*map(casefolded, self._plain()), *(n for n in uses if "text" in uses[n][1])}

    def can_compute(self, other: "Columns", name: str) -> bool:
        """Whether these raw columns are enough for the feature `name` of `other`."""
        node, lacking = other.derivation(name), set(map(casefolded, self.lacks(other)))
        return lacking.isdisjoint(_uses([node]) if node else [casefolded(name)])

    def lacks(self, other: "Columns") -> dict[str, Feature]:
        """The raw columns of `other` that this does not read, or reads as another kind."""
        own = self.inputs()
        return {
            name: feature
            for name, feature in other.inputs().items()
            if name not in own or is_number(feature) != is_number(own[name])
        }

    def _expressions(self, where: str | None) -> list[Node]:
        nodes = [*filter(None, map(self.derivation, self.features))]
        return [*nodes, self.compiled(where, "truth")] if where else nodes

    def _plain(self) -> dict[str, Feature]:
        return {name: of for name, of in self.features.items() if not expression_of(of)}


@lru_cache(4096)
def _compiled(sql: str, declared: tuple[tuple[str, Type], ...], wanted: Type) -> Node:
    return compile_expression(sql, dict(declared), wanted)


def _uses(nodes: Iterable[Node]) -> dict[str, tuple[str, set[Type]]]:
    """By its folded name, each column's first spelling and the types that it is read as."""
    uses: dict[str, tuple[str, set[Type]]] = {}
    for column in (column for node in nodes for column in node.columns()):
        name = str(column.value)
        uses.setdefault(casefolded(name), (name, set()))[1].add(column.type)
    return uses


class Bins(BaseModel, frozen=True):
    """The bins of a number. Each holds its upper edge, and the first and the last are open.

    Attributes:
        shares: The noised share of the people with a value who are in each bin.
        provisional: The search saw no value other than zero, so these are fixed, coarse bins.
    """

    edges: tuple[float, ...]
    shares: tuple[float, ...]
    provisional: bool = False


class Schema(Columns, frozen=True):
    """How one model reads its columns.

    It is stored in the model's card, so later edits to the project file do not affect the model.
    """

    found_ranges: dict[str, tuple[float, float]] = {}
    # None for a model that scales numbers by their range.
    found_bins: dict[str, Bins] | None = None
    # Whether a listed value that is also in `missing` counts as that value. Cards that lack this
    # key belong to models that read it as missing, and drift must be counted as they counted it.
    listed_before_missing: bool = False
    # None unless the model generates a synthetic table.
    domains: dict[str, Domain] | None = None

    @property
    def predicted(self) -> Label:
        """The label, for callers that need a model that predicts one."""
        if self.label is None:
            raise InputError(
                "This needs a model that predicts a label, and not a synthetic table.\n"
                "  `dpops sample` draws a synthetic table's rows, and every cycle audits it."
            )
        return self.label

    def range_of(self, name: str) -> tuple[float, float] | None:
        """Return a feature's declared or estimated range, or None if it has neither."""
        domain = None if self.holds_days(name) else (self.domains or {}).get(name)
        found = domain.range if domain else self.found_ranges.get(name)
        return declared_range(self.features[name]) or found

    def unsearched(self) -> list[str]:
        """The columns of a synthetic table whose intervals or values are yet to be found."""
        lacking = () if self.domains is None else self.features.keys() - self.domains.keys()
        return sorted(name for name in lacking if not listed_values(self.features[name]))

    def with_domains_of(self, earlier: "Schema") -> "Schema":
        """Take over the domains, unless they are outdated, of the columns that mean the same."""
        kept = {
            name: domain
            for name, domain in (earlier.domains or {}).items()
            if name in self.features and self.means_the_same(name, earlier) and not domain.outdated
        }
        return self.model_copy(update={"domains": kept})

    def unscaled(self) -> list[str]:
        """The numbers whose bins, or whose range if the model has no bins, are yet to be found."""
        numbers = (name for name, feature in self.features.items() if is_number(feature))
        if self.domains is not None:
            return []
        if self.found_bins is None:
            return [name for name in numbers if not self.range_of(name)]
        return [name for name in numbers if name not in self.found_bins]

    def provisional(self) -> list[str]:
        return [name for name, bins in (self.found_bins or {}).items() if bins.provisional]

    def without_bins(self, names: Collection[str]) -> "Schema":
        kept = self.found_bins and {n: of for n, of in self.found_bins.items() if n not in names}
        return self.model_copy(update={"found_bins": kept})

    def with_scales_of(self, earlier: "Schema") -> "Schema":
        """Take over the ranges and bins that this schema lacks, of numbers that mean the same."""
        found = earlier.found_ranges if self.found_bins is None else earlier.found_bins or {}
        same = [
            name
            for name in self.unscaled()
            if name in found and earlier._meaning(name) == self._meaning(name)
        ]
        ranges = {name: earlier.found_ranges[name] for name in same if name in earlier.found_ranges}
        bins = None if self.found_bins is None else self.found_bins | {n: found[n] for n in same}
        scales = {"found_ranges": self.found_ranges | ranges, "found_bins": bins}
        return self.model_copy(update=scales)

    def means_the_same(self, name: str, earlier: "Schema") -> bool:
        """Whether a feature has the same values, and the same bins, as in an earlier schema."""
        if name not in earlier.features or earlier._meaning(name) != self._meaning(name):
            return False
        return (self.found_bins or {}).get(name) == (earlier.found_bins or {}).get(name)

    def _meaning(self, name: str) -> object:
        feature, node = self.features[name], self.derivation(name)
        read = _uses([node] if node else [])
        formats = {
            casefolded(of): form for of, form in self.dates.items() if casefolded(of) in read
        }
        named = listed_values(feature) or self.label_values(name)
        return node, formats, is_number(feature), declared_range(feature), named
