"""The train stage: all in memory, then one transaction that stores the model and claims."""

import hashlib
from dataclasses import replace

from dpops.accounting.mechanisms import DpSgd
from dpops.cycle.lookup import paid_cycle
from dpops.cycle.paid import Paid
from dpops.cycle.renewal import counted_these_files
from dpops.cycle.warm_start import find_warm_start, load_card
from dpops.errors import InputError
from dpops.learners.dp_sgd.distributed import WorkerGroup
from dpops.learners.dp_sgd.fit_table import learn
from dpops.learners.dp_sgd.trainer import Progress
from dpops.ledger import charges, people
from dpops.ledger.database import Database
from dpops.ledger.tables import ChargeRow
from dpops.project.project import Project
from dpops.targets.artifact import Artifact


def train_model(
    database: Database,
    project: Project,
    key: str | None,
    progress: Progress | None,
    workers: WorkerGroup,
) -> None:
    with database.read() as session:
        charge = paid_cycle(session, project, key).charge_for("train")
        paid = Paid.from_charge(session, charge, project)
        inherited, parent = find_warm_start(session, project), None
        if model := inherited.parent:
            parent = Artifact(model.digest, model.archive), load_card(model).table_schema
        counted = people.count_behind(session, charge)
    if not project.feed:
        project = replace(project, files=tuple(project.data_files()))
    fingerprint, mechanism = project.fingerprint(), paid.mechanisms["training"]
    assert isinstance(mechanism, DpSgd)
    # Read otherwise, a person could be on two workers; clipped otherwise, outweigh the noise.
    terms = charge.token, fingerprint, inherited.schema
    if not workers.agrees(hashlib.sha256(repr(terms).encode()).hexdigest()):
        raise InputError(
            "The workers differ in their ledger, their cycle, their project file, or their data "
            "files' names or times."
        )
    asked = project.settings.training
    if (asked.sampling_rate, asked.steps) != (mechanism.sampling_rate, mechanism.steps):
        fingerprint = ""  # The settings were edited after the charge, which is what runs.
    if counted and not counted_these_files(counted, project):
        fingerprint = ""  # People may have arrived after the charge, and the next cycle reads them.

    rows = paid.population(project, inherited.schema).train
    fitted = learn(project, rows, inherited.schema, paid.mechanisms, parent, progress, workers)
    ancestors = [*inherited.ancestors, *([counted.charge_id] if counted else [])]
    if workers.is_chief:
        with database.write() as session:
            charge = session.get_one(ChargeRow, paid.id)
            if charges.claim(charge):
                fitted.store(session, charge, ancestors, fingerprint)
    # The others wait, and then find the model in the ledger.
    workers.broadcast_text("stored")
