"""The whole of `dpops.toml`, with the checks that compare one table with another."""

import re
from collections.abc import Callable
from functools import partial
from typing import Annotated, Self, get_args
from urllib.parse import unquote

from pydantic import Field, field_validator, model_validator

from dpops.project.domains import MAX_COLUMNS, days_expression
from dpops.project.expressions import Node
from dpops.project.figures import FIGURES, main_figure
from dpops.project.file_tables import (
    MAX_SUBGROUPS,
    ONE_SOURCE,
    Budget,
    Data,
    Deploy,
    DriftSettings,
    Measure,
    Method,
    Model,
    PathText,
    Synthetic,
    Training,
    without_credential,
)
from dpops.project.policy import Policy
from dpops.project.schema import (
    MAX_FEATURES,
    Columns,
    DeclaredFeature,
    Feature,
    Label,
    Task,
    expression_of,
    is_number,
    label_as_feature,
    listed_values,
)
from dpops.project.section import (
    LongText,
    Name,
    Section,
    casefolded,
    suggestion,
)
from dpops.project.sites import Sites
from dpops.stores.login import CREDENTIAL_IN_ADDRESS

PROJECT_NAME = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,99}$"


class Settings(Section):
    """The whole project file."""

    name: Annotated[str, Field(pattern=PROJECT_NAME)]
    purpose: Annotated[LongText, Field(min_length=1)]
    ledger: PathText | None = None
    data: Data
    label: Label | None = None
    features: Annotated[dict[Name, Feature], Field(min_length=1, max_length=MAX_FEATURES)]
    budget: Budget
    drift: DriftSettings = DriftSettings()
    model: Model = Model()
    synthetic: Synthetic | None = None
    training: Training = Training()
    measure: Measure = Measure()
    gate: Policy = Policy()
    deploy: Deploy = Deploy()
    sites: Sites | None = None

    @field_validator("ledger")
    @classmethod
    def _no_secret_but_a_password(cls, ledger: str | None) -> str | None:
        """Version 0.1.0 took a password for the ledger itself, so that still works."""
        for witness in re.findall(r"[?&]witness=([^&]*)", ledger or ""):
            without_credential(unquote(witness), of_database=True)
        if re.search(r"[?&](key|witness_login)=", ledger or ""):
            raise ValueError(CREDENTIAL_IN_ADDRESS)
        return ledger

    @model_validator(mode="after")
    def _only_a_coordinator_has_no_rows(self) -> Self:
        has_rows = bool(self.data.path or self.data.url)
        if has_rows and self.coordinates:
            raise ValueError(
                'a site names itself, as in site = "north" under [sites], and a coordinator has '
                "no path or url under [data]"
            )
        if not has_rows and not self.coordinates:
            raise ValueError(f"data: {ONE_SOURCE}")
        return self

    @model_validator(mode="after")
    def _sites_need_only_sums(self) -> Self:
        if not self.sites:
            return self
        refused = {
            "[synthetic]": self.synthetic,
            '[model] kind = "pate"': self.model.kind == "pate",
            "[model] build": self.model.build,
            "[budget] renew": self.budget.renew,
            "[drift] share": self.drift.share,
        }
        if given := next(filter(refused.get, refused), None):
            raise ValueError(f"{given} cannot go with [sites]")
        if self.learner == "dp_sgd" and self.training.sampling_rate != 1:
            raise ValueError(
                '[sites] needs [model] kind = "boosted" or, for a network, [training] '
                "sampling_rate = 1: the sites' noise has no proven price for sampled steps"
            )
        return self

    @model_validator(mode="after")
    def _releases_one_kind(self) -> Self:
        if self.model.kind in get_args(Method):
            raise ValueError(f'"{self.model.kind}" is no [model] kind, but a [synthetic] method')
        if not self.synthetic:
            if self.label is None:
                raise ValueError("label: is required, unless there is a [synthetic] table")
            return self
        for_models = {
            "[model]": "model" in self.model_fields_set,
            "[measure] by": self.measure.by,
            "[gate] max_quality_drop": self.gate.max_quality_drop is not None,
            "[training] rows_per_person": self.training.rows_per_person > 1,
        }
        if given := next(filter(for_models.get, for_models), None):
            raise ValueError(f"{given} is for a predictive model, and cannot go with [synthetic]")
        if not 2 <= (count := len(self.columns.features)) <= MAX_COLUMNS:
            raise ValueError(f"a synthetic table has 2 to {MAX_COLUMNS} columns, not {count:,}")
        return self

    @model_validator(mode="after")
    def _favoured_label_suits_its_column(self) -> Self:
        if (label := (columns := self.columns).favoured) is None:
            return self
        feature = columns.features[label.column]
        listed = set(map(casefolded, listed_values(feature)))
        if expression_of(feature) or is_number(feature) != bool(label.range):
            kind = "a number" if label.range else "a category"
            raise ValueError(f'the label "{label.column}" must be {kind}, and no date or expr')
        for value in label.positive or label.classes or () if listed else ():
            if casefolded(value) not in listed:
                raise ValueError(f'features.{label.column} does not list the label\'s "{value}"')
        return self

    @model_validator(mode="after")
    def _expressions_compile(self) -> Self:
        columns, roles = self.columns, self.roles
        compilers: dict[str, Callable[[], Node | None]] = {
            f"features.{name}: its expr": partial(columns.derivation, name)
            for name in self.features
        }
        if self.data.where:
            compilers["[data] where"] = partial(columns.compiled, self.data.where, "truth")
        for place, compiler in compilers.items():
            try:
                node = compiler()
            except ValueError as error:
                raise ValueError(f"{place} {error}") from None
            for column in node.columns() if node else ():
                if casefolded(str(column.value)) in map(casefolded, roles):
                    remedy = ". To leave out rows with some label, list it in [data] missing"
                    raise ValueError(
                        f'{place} reads "{column.value}", which is the label or the person'
                        + remedy * ("where" in place)
                    )
        return self

    @model_validator(mode="after")
    def _columns_have_one_role(self) -> Self:
        seen: set[str] = set()
        for column in [*self.roles, *self.columns.features]:
            if casefolded(column) in seen:
                raise ValueError(
                    f'the column "{column}" is named twice; it can be the person, the label or '
                    "one feature"
                )
            seen.add(casefolded(column))
        inputs = self.columns.inputs(self.data.where)
        seen |= set(map(casefolded, inputs))
        numbers = {casefolded(name) for name, feature in inputs.items() if is_number(feature)}
        if both := [name for name in self.data.dates if casefolded(name) in numbers]:
            raise ValueError(f'[data.dates] names "{both[0]}", which [features] makes a number')
        if unknown := [name for name in self.data.files_differ if casefolded(name) not in seen]:
            raise ValueError(f'[data] files_differ names "{unknown[0]}", which is not read')
        return self

    @model_validator(mode="after")
    def _gate_suits_label(self) -> Self:
        own = FIGURES[main_figure(self.task)].gate_key
        for figure in FIGURES.values():
            if getattr(self.gate, key := figure.gate_key) is None:
                continue
            needed = "label" if figure.task else "synthetic"
            if getattr(self, needed) is None:
                raise ValueError(f"[gate] {key} needs a [{needed}] table")
            if figure.task not in (None, self.task):
                raise ValueError(f"[gate] {key} does not apply to this kind of label; use {own}")
        return self

    @model_validator(mode="after")
    def _drop_is_a_proportion(self) -> Self:
        if self.task != "regression" and (self.gate.max_quality_drop or 0) >= 0.5:
            raise ValueError("[gate] max_quality_drop must be below 0.5: 0.02 means two points")
        return self

    @model_validator(mode="after")
    def _calibration_suits_label(self) -> Self:
        if self.model.calibrate and self.task != "binary":
            raise ValueError("[model] calibrate needs a yes-or-no label, with [label] positive")
        return self

    @model_validator(mode="after")
    def _keys_suit_learner(self) -> Self:
        given = [
            f"[model] {key}" for key in ("hidden", "build", "bins") if getattr(self.model, key)
        ]
        given += sorted(
            f"[training] {key}" for key in self.training.model_fields_set - {"warm_start"}
        )
        if given and self.model.kind == "boosted":
            raise ValueError(f'{given[0]} is for kind = "dp_sgd". A boosted model needs no tuning')
        if given and self.model.kind == "pate":
            raise ValueError(f'{given[0]} is for kind = "dp_sgd". Tune the teacher instead')
        if self.model.kind == "pate" and self.task == "regression":
            raise ValueError('teachers vote for a class, so kind = "pate" takes no [label] range')
        if given and self.learner == "marginals":
            raise ValueError(f'{given[0]} is for method = "deep". Marginals need no tuning')
        return self

    @model_validator(mode="after")
    def _subgroups_are_declared(self) -> Self:
        for name in self.subgroup_columns:
            if name not in self.features:
                close = suggestion(name, list(self.features))
                raise ValueError(f'[measure] by names "{name}", which is not a feature{close}')
            if not 0 < len(listed_values(self.features[name])) <= MAX_SUBGROUPS:
                raise ValueError(
                    f'[measure] by needs the feature "{name}" to list 1 to {MAX_SUBGROUPS} values, '
                    'like { values = ["a", "b"] }'
                )
        return self

    @model_validator(mode="after")
    def _renewal_has_stable_ids(self) -> Self:
        if self.budget.renew and not self.data.person:
            raise ValueError("[budget] renew needs [data] person, to know who has been read before")
        if self.budget.renew and self.data.id_case == "keep":
            raise ValueError(
                '[budget] renew compares ids in lower case, so it cannot go with id_case = "keep"'
            )
        return self

    @property
    def learner(self) -> str:
        return self.synthetic.method if self.synthetic else self.model.kind

    @property
    def coordinates(self) -> bool:
        """Whether the project trains on the rows of sites, and has none of its own."""
        return self.sites is not None and self.sites.site is None

    @property
    def task(self) -> Task | None:
        return self.label.task if self.label else None

    @property
    def roles(self) -> list[str]:
        """The columns that are read but are no feature: the person, and a model's label."""
        label = None if self.synthetic else self.label
        return list(filter(None, [self.data.person, label.column if label else None]))

    @property
    def columns(self) -> Columns:
        data, label, features = self.data, self.label, dict(self.features)
        if not self.synthetic:
            return Columns(features=features, label=label, dates=data.dates, missing=data.missing)
        for name, feature in features.items():
            if feature == "category" and casefolded(name) in map(casefolded, data.dates):
                features[name] = DeclaredFeature(expr=days_expression(name))
        if label:
            spelled = {casefolded(name): name for name in features}
            column = spelled.get(casefolded(label.column), label.column)
            features.setdefault(column, label_as_feature(label))
            label = label.model_copy(update={"column": column})
        return Columns(features=features, favoured=label, dates=data.dates, missing=data.missing)

    @property
    def filter_inputs(self) -> dict[str, Feature]:
        """The raw columns that `[data] where` reads."""
        if not self.data.where:
            return {}
        used = self.columns.compiled(self.data.where, "truth").columns()
        names = {casefolded(str(column.value)) for column in used}
        inputs = self.columns.inputs(self.data.where)
        return {name: kind for name, kind in inputs.items() if casefolded(name) in names}

    @property
    def ids(self) -> str | None:
        """The scheme of the person column's ids, if there is such a column."""
        return self.data.person and casefolded(self.budget.ids or self.data.person)

    @property
    def subgroup_columns(self) -> tuple[str, ...]:
        """The columns of `[measure] by`, once each and spelled as in `[features]`."""
        spelled = {casefolded(name): name for name in self.features}
        return tuple(dict.fromkeys(spelled.get(casefolded(by), by) for by in self.measure.by))
