"""The measure stage: score people with the exported model, and keep only noised histograms."""

from collections.abc import Mapping, Sequence
from functools import partial

from dpops.audit.membership import AttackQuotas, private_attacks
from dpops.audit.scores import ScoredPeople
from dpops.cycle import drifting
from dpops.cycle.baseline import deployed_reference
from dpops.cycle.lookup import paid_cycle, trained_model
from dpops.cycle.paid import Paid
from dpops.cycle.warm_start import load_card
from dpops.data.population import Rows
from dpops.learners.dp_sgd.export import SavedModelPredictor
from dpops.ledger import charges, drifts, models
from dpops.ledger.database import Database
from dpops.ledger.stored_results import Drift, Measurement, Profile
from dpops.ledger.tables import ChargeRow, ModelRow
from dpops.measure.quality import quality
from dpops.noise.histogram import HistogramQuota
from dpops.project.project import Project
from dpops.project.schema import Schema
from dpops.targets.artifact import Artifact


def measure_model(database: Database, project: Project, key: str | None) -> None:
    with database.read() as session:
        cycle = paid_cycle(session, project, key)
        paid, model = (
            Paid.from_charge(session, cycle.charge_for("measure"), project),
            trained_model(session, cycle),
        )
        artifact, schema = Artifact(model.digest, model.archive), load_card(model).table_schema
        delta, baseline = model.charge.budget.delta, deployed_reference(session, project.name)
    exported, measurement = SavedModelPredictor(artifact), Measurement(finite=False)
    profile, drift = None, None
    if exported.finite:
        population = paid.population(project, schema)
        members, held_out = (
            score_people(exported, schema, rows) for rows in (population.train, population.holdout)
        )
        quotas = paid.quotas()
        measurement = measured(members, held_out, quotas, schema.label.names, delta)
        del members, held_out  # Drift may read files again, and needs the memory.
        profile, drift = drifting.in_cycle(
            project, paid, quotas["drift"], (exported, schema), population.train, baseline
        )
    store(database, model.id, paid.id, measurement, profile, drift)


def measured(
    members: ScoredPeople,
    held_out: ScoredPeople,
    quotas: Mapping[str, HistogramQuota],
    classes: Sequence[str],
    delta: float,
) -> Measurement:
    edges = quotas["bin_edges"]
    for_attacks = AttackQuotas(edges, quotas["member_scores"], quotas["held_out_scores"])
    return Measurement(
        finite=True,
        membership=private_attacks(members, held_out, for_attacks, classes, delta),
        quality=quality(held_out.predictions, edges, quotas["quality"]),
    )


def store(
    database: Database,
    model_id: int,
    charge_id: int,
    measurement: Measurement,
    profile: Profile | None = None,
    drift: Drift | None = None,
) -> bool:
    """Keep the measurement if its charge is still unclaimed."""
    with database.write() as session:
        charge = session.get_one(ChargeRow, charge_id)
        if claimed := charges.claim(charge):
            models.add_measurement(
                session.get_one(ModelRow, model_id), charge, measurement, profile
            )
            if drift and charge.cycle:
                drifts.add(session, charge.cycle.project, charge, drift)
        return claimed


def score_people(exported: SavedModelPredictor, schema: Schema, rows: Rows) -> ScoredPeople:
    """The model's answers for one random row of each person."""
    chosen = rows.one_for_each_person()
    return ScoredPeople.from_model(
        partial(drifting.predictions, exported, schema, chosen), chosen.columns
    )
