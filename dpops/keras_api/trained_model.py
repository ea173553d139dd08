"""Measures, gates and deploys a caller's own model after it is stored in the ledger."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from dpops import arguments
from dpops.accounting.mechanisms import DpSgd, Gaussian
from dpops.audit.measurement import measure_scores
from dpops.audit.scores import ScoredPeople
from dpops.data.columns import Column
from dpops.errors import Blocked, InputError, error_listing
from dpops.gate import gate
from dpops.gate.publish import publish
from dpops.gate.verdict import Verdict
from dpops.keras_api import inputs as arrays
from dpops.kinds.base import Request
from dpops.kinds.model import ModelKind
from dpops.learners.dp_sgd.export import SavedModelPredictor, named_inputs
from dpops.learners.dp_sgd.row_by_row import FAILURES
from dpops.ledger import charges, models
from dpops.ledger.ledger import Charge, database_of
from dpops.ledger.spending import ALREADY_USED, spend_once
from dpops.ledger.stored_results import Measurement
from dpops.ledger.tables import ChargeRow
from dpops.measure.outputs import OutputFormat
from dpops.measure.predictions import Predictions
from dpops.noise.charged import ChargedNoise
from dpops.noise.generator import Generator
from dpops.noise.histogram import divide
from dpops.project.card import ArrayCard
from dpops.project.lock import registered
from dpops.project.policy import Policy
from dpops.project.project import problems
from dpops.project.schema import Label
from dpops.project.settings import PROJECT_NAME
from dpops.targets.artifact import Artifact
from dpops.targets.folder import FolderTarget

M = TypeVar("M", DpSgd, Gaussian)


def unclaimed(charge: Charge, kind: type[M]) -> M:
    """Return the charge's mechanism as the ledger records it.

    Raises:
        InputError: The charge is not from `Ledger.charge`, is not for a `kind`, or is already used.
    """
    if not isinstance(charge, Charge):
        raise InputError("charge must be what Ledger.charge returned.")
    with database_of(charge.ledger).read() as session:
        row = session.get(ChargeRow, charge.id)
        if row is None or row.cycle_id is not None or row.budget.name != charge.budget:
            raise InputError("charge must be what Ledger.charge returned.")
        if not isinstance(mechanism := row.entries[0].mechanism, kind):
            raise InputError(f"This needs a charge for a {kind.__name__}, not for: {mechanism}.")
        if row.claim:
            raise InputError(ALREADY_USED)
        return mechanism


def refuse_people_on_rows(charge: Charge, person: Any) -> None:
    """Refuse `person` when the unit of a charged budget is a row.

    We sample one row per person, so deleting a row can put another in its place, which doubles the
    sensitivity that was charged.
    """
    with database_of(charge.ledger).read() as session:
        for part in charges.jointly(session.get_one(ChargeRow, charge.id)):
            if person is not None and part.budget.unit == "row":
                raise InputError(
                    f'The budget "{part.budget.name}" protects rows. Leave out person.'
                )


@dataclass(frozen=True)
class Trained:
    """A trained model that is stored in the ledger, as returned by `fit`.

    The methods act on the stored copy, whatever happens to `model` later.

    Attributes:
        model: The caller's model, which was trained in place.
        digest: The hash of the stored artifact, which identifies the model.
        epsilon: The ε of all the charges that the model descends from.
        charge: The charge that paid for the training.
    """

    model: Any = field(repr=False)
    digest: str
    epsilon: float
    charge: Charge

    def measure(
        self,
        members: tuple[Any, ...],
        held_out: tuple[Any, ...],
        *,
        charge: Charge,
        label_range: tuple[float, float] | None = None,
    ) -> Measurement:
        """Measure the model's quality and run membership attacks on it, with noise.

        Args:
            members: Rows that the model was trained on, as `(x, y)` or `(x, y, person)`. `person`
                is required if the model was trained with it.
            held_out: Rows that it was not trained on, in the same form.
            charge: An unused charge for a `Gaussian`, to the budget that paid for the model.
            label_range: The public (low, high) range of the label. Required for a regression.

        Returns:
            The measurement, which is also stored in the ledger for the gate.

        Raises:
            InputError: The charge, the data or `label_range` cannot be used.
        """
        whole, database = unclaimed(charge, Gaussian), database_of(charge.ledger)
        with database.read() as session:
            stored = models.with_digest(session, self.digest)
            if stored is None or charge.budget != self.charge.budget:
                raise InputError("The charge must be to the budget that paid for the model.")
            exported = SavedModelPredictor(Artifact.from_row(stored))
            delta = stored.charge.budget.delta
        card = ArrayCard.model_validate(stored.card)
        if card.task == "regression":
            label_range = _validated(Label, column="y", range=label_range or (0, 0)).range
        result = Measurement(finite=False)

        def compute(_: object) -> Measurement:
            nonlocal result
            if exported.finite:
                inside, outside = (
                    _score(exported, card, g, label_range) for g in (members, held_out)
                )
                for group in (members, held_out):
                    refuse_people_on_rows(charge, group[2] if len(group) == 3 else None)
                result = _measure(inside, outside, whole, delta)
            return result

        store = partial(models.store_measurement, stored.id)
        if not spend_once(database, charge.id, compute=compute, store=store):
            raise InputError(ALREADY_USED)
        return result

    def gate(self, **policy: Any) -> Verdict:
        """Check whether the model may be deployed.

        Args:
            **policy: The settings of a project file's `[gate]` section.

        Returns:
            The verdict, with a reason for each check that failed.

        Raises:
            InputError: A setting is unknown or invalid.
        """
        with database_of(self.charge.ledger).read() as session:
            return gate.evaluate(session, "", _validated(Policy, **policy), self.digest)

    def deploy(self, folder: str | os.PathLike[str], **policy: Any) -> Path:
        """Publish the model as the next version in a folder, if it passes the gate.

        Args:
            folder: The folder that models are served from. Its name is the model's name in the
                ledger, under which the policy is recorded.
            **policy: The settings of a project file's `[gate]` section.

        Returns:
            The path of the deployed version.

        Raises:
            Blocked: The gate refused the model. The error lists every reason.
            InputError: A setting or the folder's name is invalid, or a project has that name.
        """
        place = Path(arguments.local_path(folder, "The folder")).resolve()
        if not re.match(PROJECT_NAME, place.name):
            raise InputError("The folder's name may hold only letters, digits, '.', '-' and '_'.")
        with database_of(self.charge.ledger).read() as session:
            if registered(session, place.name):
                raise InputError(
                    f'"{place.name}" is a project with its own gate. Deploy to another folder, '
                    f"or through that gate with `dpops rollback {self.digest[:12]}`."
                )
        database, limits = database_of(self.charge.ledger), _validated(Policy, **policy)
        verdict, deployed = publish(database, place.name, limits, FolderTarget(place), self.digest)
        if deployed is None:
            raise Blocked(*verdict.reasons)
        return Path(FolderTarget(place).locate(deployed.version) or deployed.path)


S = TypeVar("S", Policy, Label)


def _validated(section: type[S], **given: Any) -> S:
    try:
        return section(**given)
    except ValidationError as error:
        what = "label_range" if section is Label else "The gate's settings"
        raise error_listing(f"{what} cannot be used:", problems(error)) from None


def _measure(
    members: ScoredPeople, held_out: ScoredPeople, whole: Gaussian, delta: float
) -> Measurement:
    """Split one Gaussian mechanism among the histograms, and measure with them.

    The split assumes that every person contributes to every histogram.
    """
    predictions = members.predictions
    demands = ModelKind().demands(Request(predictions.task))
    parts = {name: (demand.weight, demand.histograms) for name, demand in demands.items()}
    parts["member_scores"] = (0.15, parts["member_scores"][1])
    if predictions.task == "binary" and predictions.row_score is not None:
        # The attack by class needs edges of its own.
        parts["bin_edges"] = (parts["bin_edges"][0], parts["bin_edges"][1] + 1)
    if predictions.all_right is not None:
        parts["quality"] = (parts["quality"][0], 2)  # AUC and accuracy
    width = 0 if predictions.task == "regression" else predictions.outputs.shape[1]
    noise = ChargedNoise(divide(whole, parts))
    return measure_scores(members, held_out, noise, list(map(str, range(width))), delta)[0]


def _score(
    exported: SavedModelPredictor,
    card: ArrayCard,
    given: tuple[Any, ...],
    label_range: tuple[float, float] | None,
) -> ScoredPeople:
    if not isinstance(given, tuple | list) or len(given) not in (2, 3):
        raise InputError("members and held_out must each be (x, y) or (x, y, person).")
    if card.by_person and (len(given) < 3 or given[2] is None):
        raise InputError(
            "The model was trained with person, so members and held_out must each be "
            "(x, y, person): otherwise someone with many rows would count many times."
        )
    rows, people = arrays.as_rows(*given, dtypes=card.dtypes)
    rows = rows[people.one_row_each(Generator())]
    output_format = OutputFormat(card.task, card.from_logits, card.ignored, label_range)
    rows = rows[output_format.labelled(rows.labels)]

    def predict(inputs: Mapping[str, Column]) -> Predictions:
        try:
            outputs = exported.predict(inputs, len(rows))["outputs"]
        except FAILURES:
            raise InputError(
                "x must have the shape that the model was trained on, and no number that is too "
                "large for it to look up."
            ) from None
        return output_format.predictions(outputs, rows.labels)

    return ScoredPeople.from_model(predict, named_inputs(rows))
