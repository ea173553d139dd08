"""The measure stage: score people with the exported model, and keep only noised histograms."""

from collections.abc import Mapping

from dpops.audit.membership import attack_auc
from dpops.cycle.heritage import card_of
from dpops.cycle.paid import Paid
from dpops.cycle.state import paid_cycle, trained_model
from dpops.data.population import Rows
from dpops.ledger import charges, models
from dpops.ledger.database import Database
from dpops.ledger.evidence import Measurement
from dpops.ledger.tables import ChargeRow, ModelRow
from dpops.measure.predictions import Predictions
from dpops.measure.quality import quality
from dpops.noise.histogram import Allowance
from dpops.project.card import Encoding
from dpops.project.project import Project
from dpops.release.bundle import Bundle
from dpops.training.export import Exported


def measure_model(database: Database, project: Project, key: str | None) -> None:
    with database.read() as session:
        cycle = paid_cycle(session, project, key)
        paid, model = Paid.of(cycle.charge_for("measure"), project), trained_model(session, cycle)
        bundle, encoding = Bundle(model.digest, model.archive), card_of(model).encoding
    exported, measurement = Exported(bundle), Measurement(finite=False)
    if exported.finite:
        population = paid.population(project, encoding)
        members, held_out = (
            _predictions(exported, encoding, rows.one_for_each_person())
            for rows in (population.train, population.holdout)
        )
        measurement = measured(members, held_out, paid.allowances())
    store(database, model.id, paid.id, measurement)


def measured(
    members: Predictions, held_out: Predictions, allowances: Mapping[str, Allowance]
) -> Measurement:
    attack = attack_auc(
        members,
        held_out,
        locating=allowances["bin_edges"],
        of_members=allowances["member_losses"],
        of_held_out=allowances["held_out_losses"],
    )
    figures = quality(held_out, allowances["bin_edges"], allowances["quality"])
    return Measurement(finite=True, quality=figures, attack_auc=attack)


def store(database: Database, model_id: int, charge_id: int, measurement: Measurement) -> bool:
    """Keep the measurement if its charge is still unclaimed."""
    with database.write() as session:
        charge = session.get_one(ChargeRow, charge_id)
        if claimed := charges.claim(charge):
            models.add_measurement(session.get_one(ModelRow, model_id), charge, measurement)
        return claimed


def _predictions(exported: Exported, encoding: Encoding, rows: Rows) -> Predictions:
    answers = exported.answer_columns(encoding, rows.columns, len(rows.labels))
    outputs = answers.get("probabilities", answers["score"][:, None])
    label = encoding.label
    return Predictions.of(label.task, outputs, rows.labels, label.range)
