"""The tables of `dpops.toml`."""

import codecs
import re
from collections.abc import Callable
from functools import partial
from typing import Annotated, Literal, Self
from urllib.parse import unquote

from pydantic import AfterValidator, Field, StrictBool, field_validator, model_validator

from dpops.accounting.filter import MAX_ASIDE, MAX_DELTA, MAX_EPSILON, MIN_DELTA, MIN_EPSILON
from dpops.arguments import is_address
from dpops.project.date_formats import DateFormat
from dpops.project.expressions import Node
from dpops.project.figures import FIGURES, main_figure
from dpops.project.policy import Policy
from dpops.project.schema import (
    MAX_FEATURES,
    Columns,
    Expression,
    Feature,
    Label,
    is_number,
    listed_values,
)
from dpops.project.section import (
    Cells,
    Count,
    LongText,
    Name,
    Number,
    Section,
    casefolded,
    suggestion,
)
from dpops.stores.login import CREDENTIAL_IN_ADDRESS, passwords_in

PROJECT_NAME = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,99}$"
MAX_ROWS_PER_PERSON = 64
MAX_SUBGROUP_COLUMNS, MAX_SUBGROUPS = 5, 50
_Path = Annotated[LongText, Field(min_length=1)]


def _without_credential(path: str, *, of_database: bool = False) -> str:
    if is_address(path) and passwords_in(path, of_database=of_database):
        raise ValueError(CREDENTIAL_IN_ADDRESS)
    return path


_Address = Annotated[_Path, AfterValidator(_without_credential)]
_DatabaseAddress = Annotated[_Path, AfterValidator(partial(_without_credential, of_database=True))]

# Encodings with escape sequences, whose effect can span cells or encode a line break.
_STATEFUL_ENCODINGS = r"iso2022.*|utf-7|hz|.*escape|idna|punycode"


class Dialect(Section):
    """The `[data]` settings for parsing files, which cannot be inferred from their contents."""

    missing: Cells = ()
    decimal: Literal[".", ","] = "."
    encoding: Name = "utf-8"
    id_case: Literal["ignore", "keep"] | None = None
    skip_rows_without_id: StrictBool = False
    multiline: StrictBool = False
    backslash_escapes: StrictBool = False
    files_differ: tuple[Name, ...] = ()
    dates: dict[Name, DateFormat] = Field(default_factory=dict)

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except (LookupError, UnicodeError):
            raise ValueError(
                'must name a text encoding, such as "utf-8", "utf-16" or "windows-1252"'
            ) from None
        name = codecs.lookup(encoding).name
        if re.fullmatch(_STATEFUL_ENCODINGS, name):
            raise ValueError(
                "names an encoding in which one cell can change how the next are read. Save the "
                "files as UTF-8"
            )
        return {"utf-8-sig": "utf-8", "iso8859-1": "latin-1"}.get(name, name)


class Data(Dialect):
    """The `[data]` table: where the rows are, and which column identifies a person."""

    path: _Address | None = None
    url: _DatabaseAddress | None = None
    table: Name | None = None
    source: Name | None = None
    person: Name | None = None
    one_row_per_person: StrictBool = False
    where: Expression | None = None
    probe: StrictBool = False

    @model_validator(mode="after")
    def _names_one_source(self) -> Self:
        if (self.path is None) == (self.url is None) or (self.url is None) != (self.table is None):
            raise ValueError("needs either a path, for files, or both url and table")
        return self

    @model_validator(mode="after")
    def _names_the_person(self) -> Self:
        if (self.person is not None) == self.one_row_per_person:
            raise ValueError('needs either person = "<id column>" or one_row_per_person = true')
        return self


class Budget(Section):
    """The `[budget]` table: the privacy limit, and the number of cycles that it must cover."""

    name: Name
    epsilon: Annotated[Number, Field(ge=MIN_EPSILON, le=MAX_EPSILON)]
    delta: Annotated[Number, Field(ge=MIN_DELTA, le=MAX_DELTA)]
    cycles: Annotated[Count, Field(ge=1, le=100_000)]
    unit: Name | None = None
    ids: Name | None = None
    rationale: LongText = ""
    delta_aside: Annotated[Number, Field(ge=0, le=MAX_DELTA)] | None = None
    purposes: Annotated[Cells, Field(min_length=1)] | None = None
    renew: Literal["new_people"] | None = None
    min_people: Annotated[Count, Field(ge=1, le=10**10)] | None = None

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if self.min_people and not self.renew:
            raise ValueError('min_people needs renew = "new_people"')
        if (self.delta_aside or 0) > MAX_ASIDE * self.delta:
            raise ValueError(f"delta_aside is a part of delta, and at most {MAX_ASIDE:.0%} of it")
        return self


class DriftSettings(Section):
    """The `[drift]` table: the budget share reserved for drift checks, and their threshold."""

    # None keeps the share that another project of the same budget has reserved.
    share: Annotated[Number, Field(ge=0, le=0.5)] | None = None
    checks: Annotated[Count, Field(ge=1, le=1_000)] = 12
    threshold: Annotated[Number, Field(gt=0, lt=1)] = 0.1


class Model(Section):
    """The `[model]` table: the learner and the model's architecture."""

    kind: Name = "dp_sgd"
    hidden: Annotated[tuple[Annotated[Count, Field(ge=1, le=8192)], ...], Field(max_length=16)] = ()
    build: _Path | None = None
    bins: StrictBool = False
    calibrate: StrictBool = False
    saved_model: StrictBool = False

    @field_validator("build")
    @classmethod
    def _file_and_function(cls, build: str | None) -> str | None:
        if build is not None:
            file, _, function = build.rpartition(":")
            if not file.endswith(".py") or not function.isidentifier():
                raise ValueError('must name a file and a function, like "model.py:build"')
        return build

    @model_validator(mode="after")
    def _hidden_or_build(self) -> Self:
        if self.hidden and self.build:
            raise ValueError("takes hidden or build, not both")
        return self


class Training(Section):
    """The `[training]` table: the training hyperparameters."""

    sampling_rate: Annotated[Number, Field(ge=1e-6, le=1)] = 0.04
    steps: Annotated[Count, Field(ge=1, le=1_000_000)] = 500
    clip_norm: Annotated[Number, Field(ge=1e-6, le=1e6)] = 2.0
    clip_quantile: Annotated[Number, Field(ge=0.01, le=0.99)] | None = None
    rows_per_person: Annotated[Count, Field(ge=1, le=MAX_ROWS_PER_PERSON)] = 1
    learning_rate: Annotated[Number, Field(gt=0, le=100)] | None = None
    warm_start: StrictBool = True


class Measure(Section):
    """The `[measure]` table: the features for whose listed values quality is measured apart."""

    by: Annotated[Cells, Field(max_length=MAX_SUBGROUP_COLUMNS)] = ()


class Deploy(Section):
    """The `[deploy]` table: where models are deployed."""

    path: _Address = "serving"
    mlflow: _Address | None = None

    @field_validator("mlflow")
    @classmethod
    def _is_a_server(cls, mlflow: str | None) -> str | None:
        if mlflow is not None and not re.match(r"https?://[^/@?]+(/|$)", mlflow):
            raise ValueError('must be a server\'s address, like "https://mlflow.example.org"')
        return mlflow

    @property
    def has_path(self) -> bool:
        """Whether models go to `path`. With `mlflow`, they do so only if it is given too."""
        return self.mlflow is None or "path" in self.model_fields_set


class Settings(Section):
    """The whole project file."""

    name: Annotated[str, Field(pattern=PROJECT_NAME)]
    purpose: Annotated[LongText, Field(min_length=1)]
    ledger: _Path | None = None
    data: Data
    label: Label
    features: Annotated[dict[Name, Feature], Field(min_length=1, max_length=MAX_FEATURES)]
    budget: Budget
    drift: DriftSettings = DriftSettings()
    model: Model = Model()
    training: Training = Training()
    measure: Measure = Measure()
    gate: Policy = Policy()
    deploy: Deploy = Deploy()

    @field_validator("ledger")
    @classmethod
    def _no_secret_but_a_password(cls, ledger: str | None) -> str | None:
        """Version 0.1.0 took a password for the ledger itself, so that still works."""
        for witness in re.findall(r"[?&]witness=([^&]*)", ledger or ""):
            _without_credential(unquote(witness), of_database=True)
        if re.search(r"[?&](key|witness_login)=", ledger or ""):
            raise ValueError(CREDENTIAL_IN_ADDRESS)
        return ledger

    @model_validator(mode="after")
    def _expressions_compile(self) -> Self:
        columns, roles = self.columns, [self.data.person or "", self.label.column]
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
        for column in filter(None, [self.data.person, self.label.column, *self.features]):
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
        own = FIGURES[main_figure(self.label.task)].gate_key
        for key in (figure.gate_key for figure in FIGURES.values()):
            if key != own and getattr(self.gate, key) is not None:
                raise ValueError(f"[gate] {key} does not apply to this kind of label; use {own}")
        return self

    @model_validator(mode="after")
    def _drop_is_a_proportion(self) -> Self:
        if not self.label.range and (self.gate.max_quality_drop or 0) >= 0.5:
            raise ValueError("[gate] max_quality_drop must be below 0.5: 0.02 means two points")
        return self

    @model_validator(mode="after")
    def _calibration_suits_label(self) -> Self:
        if self.model.calibrate and not self.label.positive:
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
    def columns(self) -> Columns:
        data = self.data
        return Columns(
            features=self.features, label=self.label, dates=data.dates, missing=data.missing
        )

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
