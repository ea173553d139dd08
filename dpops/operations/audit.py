"""An audit on request: exact and outside the promise, or charged to a project's budget."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from dpops import arguments, extras
from dpops.audit.membership import exact_attacks, exactly
from dpops.audit.roc import summarise
from dpops.audit.scores import ScoredPeople
from dpops.data.checks import labels_of_each_class
from dpops.data.table import Table
from dpops.errors import InputError
from dpops.gate.findings import judge_attacks
from dpops.gate.verdict import Finding
from dpops.learners.base import StoredModel
from dpops.ledger.stored_results import Attack, Membership
from dpops.measure.predictions import predict_labelled
from dpops.operations.load_model import read_export
from dpops.operations.score_files import existing, read_losses
from dpops.project.file_tables import Dialect
from dpops.project.policy import Policy
from dpops.project.project import Project


@dataclass(frozen=True)
class Audit:
    """An audit's result. `auc` and `epsilon_lower_bound` are the highest of any attack."""

    verdict: str
    reason: str
    private: bool
    auc: float
    auc_interval: tuple[float, float]
    epsilon_lower_bound: float
    attacks: list[Attack]
    by_class: list[Attack]

    @classmethod
    def of(cls, found: Membership, finding: Finding, *, private: bool) -> "Audit":
        return cls(
            verdict=finding.outcome,
            reason=finding.text,
            private=private,
            auc=found.auc.value,
            auc_interval=(found.auc.low, found.auc.high),
            epsilon_lower_bound=found.epsilon_lower_bound,
            attacks=found.attacks,
            by_class=found.by_class,
        )


def run_audit(
    members: Any,
    non_members: Any,
    *,
    model: str | os.PathLike[str] | None = None,
    exact: bool = False,
    project: str | os.PathLike[str] = "dpops.toml",
    share: float | None = None,
    label: str | None = None,
    positive: str | None = None,
    features: Sequence[str] = (),
    epsilon: float | None = None,
    delta: float = 1e-6,
    max_attack_auc: float = Policy().max_attack_auc,
    decimal: Literal[".", ","] = ".",
) -> Audit:
    """Run membership attacks on a model, as `dpops audit` does.

    Args:
        members: The rows that were trained on: a data file or, without `model`, their losses as a
            file or an array.
        non_members: The same for rows that were not trained on.
        model: The folder of an export of dpops, or of any SavedModel.
        exact: Add no noise, and charge and store nothing. The result is then raw data.
        project: The project whose budget paid for the model, unless the audit is exact.
        share: The part of that budget that pays for the audit.
        label: The label's column, for an exact audit of another tool's model.
        positive: That label's positive value.
        features: The columns, in order, for such a model if it takes one matrix.
        epsilon: With `delta`, a claimed guarantee that an exact audit tests.
        delta: The δ at which ε is bounded.
        max_attack_auc: The AUC above which an exact audit fails.
        decimal: The files' decimal mark, for an exact audit.

    Returns:
        The verdict and each attack's figures.

    Raises:
        InputError: An argument, a file or the model cannot be used.
        BudgetExceeded: The budget cannot pay for the audit.
    """
    if not exact:
        if model is None:
            raise InputError(
                "dpops cannot tell whose losses these are, so it cannot charge for them.\n"
                "  Give --exact for figures that are not private, or --model and two data files."
            )
        from dpops.operations.charged_audit import charged_audit

        files = existing(members), existing(non_members)
        return Audit.of(
            *charged_audit(Project.load(project), Path(model), files, share), private=True
        )

    if share is not None or decimal not in (".", ","):
        raise InputError("An exact audit takes no share, and its decimal is '.' or ','.")
    delta, dialect = arguments.number("delta", delta, 0, 0.1), Dialect(decimal=decimal)
    ceiling = arguments.number("max_attack_auc", max_attack_auc, 0.5, 1)
    claimed = None if epsilon is None else arguments.number("epsilon", epsilon, 0, 1e4)
    if model is None:
        scores = [-read_losses(given, dialect) for given in (members, non_members)]
        found = summarise([exactly("loss", scores[0], scores[1])], [], delta)
    elif own := read_export(Path(model)):
        groups = (_scored(own, existing(file), dialect) for file in (members, non_members))
        found = exact_attacks(
            next(groups), next(groups), own.card.table_schema.predicted.names, delta
        )
    else:
        paths = existing(members), existing(non_members)
        extras.require("train")
        from dpops.learners.dp_sgd.any_saved_model import AnyModel, ColumnChoice

        loaded = AnyModel(Path(model), ColumnChoice(label, positive, tuple(features)), dialect)
        inside, outside = map(loaded.group, paths)
        found = exact_attacks(inside, outside, loaded.label.names, delta)
    return Audit.of(found, judge_attacks(found, ceiling, claimed, delta), private=False)


def _scored(model: StoredModel, file: Path, dialect: Dialect) -> ScoredPeople:
    schema = model.card.table_schema
    dialect = dialect.model_copy(update={"missing": dialect.missing + schema.missing})
    table = Table([file], dialect, schema.inputs(), schema.predicted)
    labels = labels_of_each_class(table, schema.predicted, file)
    predict = partial(predict_labelled, model.load(), schema.predicted, labels)
    return ScoredPeople.from_model(predict, table.columns(), math.nan)
