"""The train stage: all in memory, then one transaction that stores the model and claims."""

import json

import numpy as np

from dpops.accounting.mechanisms import DpSgd
from dpops.audit.training import audit_training
from dpops.cycle.heritage import card_of, heritage
from dpops.cycle.paid import Paid
from dpops.cycle.plan import HISTOGRAMS_A_RANGE
from dpops.cycle.state import paid_cycle
from dpops.data.population import Rows
from dpops.data.table import Text
from dpops.errors import InputError
from dpops.ledger import charges, models
from dpops.ledger.database import Database
from dpops.ledger.tables import ChargeRow
from dpops.measure import estimates
from dpops.measure.ranges import find_range
from dpops.noise.histogram import Allowance
from dpops.noise.sampler import People
from dpops.project.card import Card, Encoding
from dpops.project.project import Project
from dpops.release.bundle import Bundle
from dpops.training import tabular
from dpops.training.backend import tf
from dpops.training.encoder import Encoder, marked_missing
from dpops.training.export import Exported, export_tabular, input_names
from dpops.training.trainer import Progress, Trainer


def train_model(
    database: Database, project: Project, key: str | None, progress: Progress | None
) -> None:
    with database.read() as session:
        paid = Paid.of(paid_cycle(session, project, key).charge_for("train"), project)
        inherited = heritage(session, project)
        parent = inherited.parent
        start = parent and Bundle(parent.digest, parent.archive)
    fingerprint, allowances = project.fingerprint(), paid.allowances()
    mechanism = paid.mechanisms["training"]
    assert isinstance(mechanism, DpSgd)
    asked = project.settings.training
    if (asked.sampling_rate, asked.steps) != (mechanism.sampling_rate, mechanism.steps):
        fingerprint = ""  # The settings were edited after the charge, which is what runs.

    rows = paid.population(project, inherited.encoding).train
    people = People.of(rows.owners)
    counted = estimates.count(allowances["people"].histogram(np.zeros(len(people), int), 1))
    encoder = Encoder(_with_ranges(inherited.encoding, rows, allowances.get("ranges")))
    step = tabular.project_step(project, encoder, warm=parent is not None)
    if parent and start:
        weights = Exported(start).weights
        tabular.start_from(step.learner.model, encoder, weights, card_of(parent).encoding)
    trainer = Trainer(step, mechanism, public_people=max(counted.value, 1))
    batch = tabular.batch_of(rows, encoder)
    canaries = trainer.train(batch, rows.owners, average=True, progress=progress)
    audit = audit_training(trainer, canaries)

    card = Card(
        encoding=encoder.encoding,
        architecture=project.architecture(),
        people=counted,
        warm_start=parent.digest if parent else None,
    ).model_dump(mode="json", exclude_none=True)
    notes = {"project": project.name, "inputs": input_names(encoder.encoding.features), **card}
    try:
        bundle = export_tabular(step.learner.model, encoder, json.dumps(notes, indent=2))
    except (OSError, tf.errors.ResourceExhaustedError):
        raise InputError(
            "Cannot write the model to the temporary folder. Make room there, or set TMPDIR.\n"
            "  The cycle stays paid for, and `dpops run` resumes it."
        ) from None
    with database.write() as session:
        charge = session.get_one(ChargeRow, paid.id)
        if charges.claim(charge):
            models.store(
                session,
                charge,
                digest=bundle.digest,
                archive=bundle.archive,
                card=card,
                ancestors=inherited.ancestors,
                fingerprint=fingerprint,
                audit=audit,
            )


def _with_ranges(encoding: Encoding, rows: Rows, allowance: Allowance | None) -> Encoding:
    """Find as many missing ranges as were paid for; the next cycle looks for the rest."""
    if allowance is None:
        return encoding
    found, columns = dict(encoding.found_ranges), rows.one_for_each_person().columns
    for name in encoding.without_range()[: allowance.left // HISTOGRAMS_A_RANGE]:
        values = columns[name]
        assert not isinstance(values, Text)
        if bounds := find_range(values[~np.isin(values, marked_missing(encoding))], allowance):
            found[name] = bounds
    return encoding.model_copy(update={"found_ranges": found})
