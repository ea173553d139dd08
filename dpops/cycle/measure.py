"""The measure stage: scores people with the stored model, and keeps only noised histograms."""

from functools import partial

from sqlalchemy.orm import Session

from dpops import extras
from dpops.cycle.check import record_changed_delivery
from dpops.cycle.context import StageContext
from dpops.cycle.lookup import (
    check_same_sites,
    comparable_serving,
    deployed_reference,
    paid_cycle,
    summary,
    trained_model,
)
from dpops.cycle.probe import DeliveryChanged, Passed
from dpops.cycle.result import CycleResult
from dpops.learners.base import StoredModel, learner_class
from dpops.ledger import drifts, models
from dpops.ledger.spending import ChargeSnapshot, spend_once
from dpops.ledger.stored_results import Drift, Measurement, Profile
from dpops.ledger.tables import ChargeRow, ModelRow
from dpops.noise.charged import ChargedNoise

# The figures, the histograms of the data, its drift, and whether it changed after training.
_Measured = tuple[Measurement, Profile | None, Drift | None, bool]
_CHANGED = "The data or settings changed after training, which can weaken the audit."


def run(context: StageContext) -> CycleResult:
    project = context.project
    with context.database.read() as session:
        cycle = paid_cycle(session, project, context.key)
        model, charge_id = trained_model(session, cycle), cycle.charge_for("measure").id
        shown, passed = summary(session, project, cycle), Passed.of_cycle(cycle)

    notes: list[str] = []

    def store(session: Session, charge: ChargeRow, measured: _Measured) -> None:
        measurement, profile, drift, changed = measured
        notes.extend([_CHANGED] * changed)
        models.add_measurement(session.get_one(ModelRow, model.id), charge, measurement, profile)
        if drift:
            drifts.add(session, project.name, charge, drift)

    compute = partial(_measure, context, model.id, passed)
    try:
        spend_once(context.database, charge_id, compute=compute, store=store)
    except DeliveryChanged as refusal:
        return record_changed_delivery(context, cycle.key, refusal)
    return CycleResult("measured", context.key or cycle.key, (), shown, tuple(notes))


def _measure(
    context: StageContext, model_id: int, passed: Passed | None, charge: ChargeSnapshot
) -> _Measured:
    with context.database.read() as session:
        row = session.get_one(ModelRow, model_id)
        model, delta = StoredModel.from_row(row), row.charge.budget.delta
        reference = deployed_reference(session, context.project.name)
        serving = comparable_serving(session, context.project.name, model.card.table_schema.label)
    check_same_sites(context.project, charge)
    extras.require(learner_class(model.card.learner).extra)
    if context.coordinator:
        (figures, counts, drift), changed = context.coordinator.measure(charge, model, delta)
        return figures, Profile(files=[], counts=counts) if counts else None, drift, changed
    from dpops.cycle.measurements import take_measurements

    # Old rows would dilute new ones, so only partitions that the deployed model has not seen are
    # compared. They are read last: without ids, equal rows are told apart by their order, and one
    # more row then moves at most one into or out of the comparison.
    schema, delivery = model.card.table_schema, context.delivery.as_of(model.card.files)
    unseen = reference.unseen(delivery) if reference and delivery.marks else []
    seen = [part for part in delivery.partitions if part not in unseen]
    serving = serving if "comparison" in charge.mechanisms else None
    its_own = schema.lacks(serving.card.table_schema) if serving else {}
    ordered = delivery.only([*seen, *unseen])
    waived = context.override_probe or model.card.probe_overridden_by
    if waived or not context.project.settings.data.probe:
        passed = None
    versioned = context.source.versioned
    hashed = not versioned or (passed is not None and not passed.holds_for(context, delivery, None))
    people = context.read_people(charge, schema, ordered, hashed=hashed, other_features=its_own)
    if passed and not passed.holds_for(context, delivery, people.contents):
        raise DeliveryChanged("measured")
    if versioned:
        changed = row.fingerprint != context.fingerprint(delivery.partitions)
    else:
        changed = model.card.contents != people.contents

    noise, first_new = ChargedNoise(charge.mechanisms), len(seen) if unseen else 0
    figures, counts, drift = take_measurements(
        context.project.settings, model, serving, reference, people, noise, delta, first_new
    )
    marks = [*delivery.marks, *filter(None, [people.every_row])]
    return figures, Profile(files=marks, counts=counts) if counts else None, drift, changed
