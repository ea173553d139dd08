"""Attacking a project's model on two files of the caller's choice, paid from its budget."""

import hashlib
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from sqlalchemy.orm import Session

from dpops import arguments
from dpops.accounting.calibration import calibrate
from dpops.accounting.mechanisms import Gaussian
from dpops.audit.attacks import histograms_for
from dpops.audit.measurement import score_people
from dpops.audit.membership import private_attacks
from dpops.cycle.allocation import uses_blocks
from dpops.data.person_filter import PersonFilter
from dpops.data.population import Population, Rows
from dpops.data.reader import checked_table, delivery_hash, read_people
from dpops.errors import InputError
from dpops.gate import policies
from dpops.gate.findings import judge_attacks
from dpops.gate.verdict import Finding
from dpops.learners.base import StoredModel
from dpops.ledger import charges, models, people
from dpops.ledger.models import store_measurement
from dpops.ledger.spending import ChargeSnapshot, spend_once
from dpops.ledger.stored_results import Measurement, Membership
from dpops.ledger.tables import ModelRow
from dpops.noise.charged import ChargedNoise
from dpops.project import lock
from dpops.project.project import Project
from dpops.sources.files import list_files
from dpops.targets.artifact import folder_digest

# Anyone may be in either file, so each part is charged to all blocks.
_PARTS = {"bin_edges": 0.1, "member_scores": 0.45, "held_out_scores": 0.45}


def charged_audit(
    project: Project, folder: Path, files: tuple[Path, Path], share: float | None
) -> tuple[Membership, Finding]:
    """Pay for the attacks and judge them. The same rows and share give the stored result free."""
    database = lock.open_ledger(project)
    with database.read() as session:
        model = _paid_model(session, project, folder)
        stored, budget = StoredModel.from_row(model), model.charge.budget
        limit, allowed = budget.limit, PersonFilter.from_budget(session, project, budget)
        secret, label = people.key_if_present(session), stored.card.table_schema.predicted
    if share is None:
        raise InputError(
            "Say what part of the budget the audit may spend, such as --share 0.02.\n"
            "  That part is gone for good, and can leave no room for the last planned cycle."
        )
    share = arguments.number("share", share, 1e-6, 1)
    predictor, schema, delivery = stored.load(), stored.card.table_schema, list_files(*files)
    tables = (
        checked_table(delivery.only([p]), project.settings, schema) for p in delivery.partitions
    )
    contents = [
        secret and delivery_hash(table, project.settings, schema, secret) for table in tables
    ]
    allowed = allowed if uses_blocks(project, budget) else replace(allowed, holdout_share=0)
    groups = _members_and_others(read_people(delivery, project.settings, schema, allowed))

    shape = Gaussian(noise_multiplier=1, count=histograms_for(label.task))
    entries = [charges.Entry(n, calibrate(shape, limit, share * w)) for n, w in _PARTS.items()]
    seen = [(part.name, part.version) for part in delivery.partitions]
    # The audit is known by its files' names and times, and by their rows if the key is here.
    known_by = [seen, contents] if secret else [seen]
    names = [
        hashlib.sha256(repr((model.digest, by, share)).encode()).hexdigest() for by in known_by
    ]
    key = " ".join(["audit", *names])
    details = project.charge_details | {"key": key, "note": f"Audit of model {model.digest[:12]}"}
    with database.write() as session:
        budget = lock.load_budget(session, project)
        earlier = charges.with_key_prefix(session, budget, "audit ")
        charge = next((c for c in earlier if set(names) & set(str(c.key).split())), None)
        charge = charge or charges.record(session, budget, entries, **details)

    def attack(paid: ChargeSnapshot) -> Measurement:
        chosen = (rows.one_for_each_person() for rows in groups)
        inside, outside = (score_people(predictor, label, rows) for rows in chosen)
        noise, classes = ChargedNoise(paid.mechanisms), label.names
        found = private_attacks(inside, outside, noise, classes, limit.delta)
        return Measurement(finite=predictor.finite, membership=found, extra=True)

    spend_once(database, charge.id, compute=attack, store=partial(store_measurement, model.id))
    with database.read() as session:
        rows = session.get_one(ModelRow, model.id).measurements
        figures = next((row.figures for row in rows if row.charge_id == charge.id), None)
        if figures is None:
            raise InputError(
                "This audit's result was lost when the ledger was restored. Another --share pays "
                "for a new one."
            )
        policy = policies.in_force(session, project.name, project.settings.gate)
    found = Membership.model_validate(figures["membership"])
    return found, judge_attacks(found, policy.max_attack_auc, model.epsilon, limit.delta)


def _paid_model(session: Session, project: Project, folder: Path) -> ModelRow:
    lock.load_budget(session, project)
    model = models.with_digest(session, folder_digest(folder)) if folder.is_dir() else None
    if model is None or model.charge.cycle is None or model.charge.cycle.project != project.name:
        raise InputError(
            f"{folder} is no model that this project's cycles paid for, so its audit cannot be "
            "charged.\n  Give --exact for figures that are not private."
        )
    if not project.settings.data.person:
        raise InputError("A charged audit needs files with a person column: set [data] person.")
    return model


def _members_and_others(read: Population) -> tuple[Rows, Rows]:
    """Divide the rows of the two files. Someone who is in both is a member.

    Held-out people in the members' file are left out: the user cannot know who they are, and
    counting them as members would hide a leak.
    """
    both = read.train + read.holdout
    listed = both.partition_index == 0
    others = both[~np.isin(both.person_index, both.person_index[listed])]
    if not listed.any() or not len(others.labels):
        raise InputError("The audit needs people in the members' file, and others in the other.")
    return read.train[read.train.partition_index == 0], others
