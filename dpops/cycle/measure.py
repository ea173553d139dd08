"""The measure stage: score people with the exported model, and keep only noised histograms."""

from collections.abc import Mapping, Sequence
from functools import partial

from dpops.audit.membership import Allowances, private_attacks
from dpops.audit.scores import Group
from dpops.cycle import drifting
from dpops.cycle.baseline import deployed_baseline
from dpops.cycle.heritage import card_of
from dpops.cycle.paid import Paid
from dpops.cycle.state import paid_cycle, trained_model
from dpops.data.population import Rows
from dpops.ledger import charges, drifts, models
from dpops.ledger.database import Database
from dpops.ledger.evidence import Drift, Measurement, Profile
from dpops.ledger.tables import ChargeRow, ModelRow
from dpops.measure.quality import quality
from dpops.noise.histogram import Allowance
from dpops.project.card import Encoding
from dpops.project.project import Project
from dpops.release.bundle import Bundle
from dpops.training.export import Exported


def measure_model(database: Database, project: Project, key: str | None) -> None:
    with database.read() as session:
        cycle = paid_cycle(session, project, key)
        paid, model = (
            Paid.of(session, cycle.charge_for("measure"), project),
            trained_model(session, cycle),
        )
        bundle, encoding = Bundle(model.digest, model.archive), card_of(model).encoding
        delta, baseline = model.charge.budget.delta, deployed_baseline(session, project.name)
    exported, measurement = Exported(bundle), Measurement(finite=False)
    profile, drift = None, None
    if exported.finite:
        population = paid.population(project, encoding)
        members, held_out = (
            group_of(exported, encoding, rows) for rows in (population.train, population.holdout)
        )
        allowances = paid.allowances()
        measurement = measured(members, held_out, allowances, encoding.label.names, delta)
        del members, held_out  # Drift may read files again, and needs the memory.
        profile, drift = drifting.in_cycle(
            project, paid, allowances["drift"], (exported, encoding), population.train, baseline
        )
    store(database, model.id, paid.id, measurement, profile, drift)


def measured(
    members: Group,
    held_out: Group,
    allowances: Mapping[str, Allowance],
    classes: Sequence[str],
    delta: float,
) -> Measurement:
    edges = allowances["bin_edges"]
    for_attacks = Allowances(edges, allowances["member_scores"], allowances["held_out_scores"])
    return Measurement(
        finite=True,
        membership=private_attacks(members, held_out, for_attacks, classes, delta),
        quality=quality(held_out.predictions, edges, allowances["quality"]),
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


def group_of(exported: Exported, encoding: Encoding, rows: Rows) -> Group:
    """The model's answers for one random row of each person."""
    chosen = rows.one_for_each_person()
    return Group.of(partial(drifting.predictions, exported, encoding, chosen), chosen.columns)
