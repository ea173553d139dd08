"""Attacking a project's model on two files of the caller's choice, paid from its budget."""

import hashlib
from pathlib import Path

import numpy as np
from sqlalchemy.orm import Session

from dpops import arguments
from dpops.accounting.calibration import calibrate
from dpops.accounting.mechanisms import Gaussian
from dpops.audit.attacks import histograms_for
from dpops.audit.membership import AttackQuotas, private_attacks
from dpops.cycle import measure
from dpops.cycle.allocation import uses_blocks
from dpops.cycle.warm_start import load_card
from dpops.data.checks import check_contents
from dpops.data.person_filter import PersonFilter
from dpops.data.population import Rows
from dpops.data.table import Table
from dpops.errors import InputError
from dpops.gate import policies
from dpops.gate.findings import judge_attacks
from dpops.gate.verdict import Finding
from dpops.learners.dp_sgd.export import SavedModelPredictor
from dpops.ledger import charges, models
from dpops.ledger.stored_results import Measurement, Membership
from dpops.ledger.tables import ChargeRow, ModelRow
from dpops.noise.histogram import HistogramQuota
from dpops.project import lock
from dpops.project.project import Project
from dpops.targets.artifact import Artifact, folder_digest

# Anyone may be in either file, so each part is charged to all blocks.
_PARTS = {"bin_edges": 0.1, "member_scores": 0.45, "held_out_scores": 0.45}


def charged_audit(
    project: Project, folder: Path, files: tuple[Path, Path], share: float | None
) -> tuple[Membership, Finding]:
    """Asking again about the same files returns the stored result, and costs nothing."""
    database = lock.open_ledger(project)
    with database.read() as session:
        model = _paid_model(session, project, folder)
        artifact, schema = Artifact(model.digest, model.archive), load_card(model).table_schema
        budget = model.charge.budget
        limit, by_block = budget.limit, uses_blocks(project, budget)
        person_filter = PersonFilter.from_budget(session, project, budget)
    if share is None:
        raise InputError(
            "Say what part of the budget the audit may spend, such as --share 0.02.\n"
            "  That part is gone for good, and can leave no room for the last planned cycle."
        )
    share = arguments.number("share", share, 1e-6, 1)
    data, exported = project.settings.data, SavedModelPredictor(artifact)
    tables = [Table([file], data, schema.features, schema.label, data.person) for file in files]
    for table in tables:
        check_contents(table, schema.label)
        person_filter.apply(table)
    members, non_members = _disjoint(*tables)
    if by_block:
        # Nobody can know who was held out, and counting them as members would hide a leak.
        query = "SELECT held_out(?, lower(id), ?::DOUBLE) AS held FROM cells"
        members = members[~tables[0].array(query, budget.salt, budget.holdout_share)["held"]]

    shape = Gaussian(noise_multiplier=1, count=histograms_for(schema.label.task))
    entries = [charges.Entry(n, calibrate(shape, limit, share * w)) for n, w in _PARTS.items()]
    seen = [(file.name, file.stat().st_mtime_ns) for file in files]
    key = "audit " + hashlib.sha256(repr((model.digest, seen, share)).encode()).hexdigest()
    with database.write() as session:
        budget = lock.load_budget(session, project)
        charge = charges.with_key(session, budget, key) or charges.record(
            session,
            budget,
            entries,
            key=key,
            note=f"Audit of model {model.digest[:12]}",
            **project.charge_details,
        )
        claimed = charge.claim is not None
    if not claimed:
        paid = AttackQuotas(*(HistogramQuota(_gaussian(charge, name)) for name in _PARTS))
        inside, outside = (
            measure.score_people(exported, schema, r) for r in (members, non_members)
        )
        found = private_attacks(inside, outside, paid, schema.label.names, limit.delta)
        result = Measurement(finite=exported.finite, membership=found, extra=True)
        measure.store(database, model.id, charge.id, result)

    with database.read() as session:
        rows = session.get_one(ModelRow, model.id).measurements
        figures = next((row.figures for row in rows if row.charge_id == charge.id), None)
        if figures is None:
            raise InputError(
                "This audit's result was lost when the ledger was restored. Another --share pays "
                "for a new one."
            )
        policy = policies.in_force(session, project.name, project.settings.gate)
    stored = Membership.model_validate(figures["membership"])
    return stored, judge_attacks(stored, policy.max_attack_auc, model.epsilon, limit.delta)


def _gaussian(charge: ChargeRow, name: str) -> Gaussian:
    mechanism = next(entry.mechanism for entry in charge.entries if entry.name == name)
    assert isinstance(mechanism, Gaussian)
    return mechanism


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


def _disjoint(members: Table, non_members: Table) -> tuple[Rows, Rows]:
    """Someone who is in both files is a member."""
    found = [table.array("SELECT id, label FROM cells") for table in (members, non_members)]
    _, person_index = np.unique(np.concatenate([part["id"] for part in found]), return_inverse=True)
    inside, outside = (
        Rows({name: table.column(name) for name in table.features}, part["label"], own)
        for table, part, own in zip(
            (members, non_members),
            found,
            np.split(person_index, [len(found[0]["id"])]),
            strict=True,
        )
    )
    outside = outside[~np.isin(outside.person_index, inside.person_index)]
    if not len(outside.labels):
        raise InputError("Everyone in the non-members' file is in the members' file too.")
    return inside, outside
