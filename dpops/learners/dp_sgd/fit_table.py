"""From a block's rows to an exported model, all in memory."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import BaseModel
from sqlalchemy.orm import Session

from dpops.accounting.mechanisms import DpSgd, Gaussian, Mechanism
from dpops.cycle.allocation import HISTOGRAMS_A_RANGE
from dpops.cycle.baseline import mark_of
from dpops.data.population import Rows
from dpops.data.table import Text
from dpops.learners.dp_sgd import tabular
from dpops.learners.dp_sgd.audit import audit_training
from dpops.learners.dp_sgd.distributed import WorkerGroup
from dpops.learners.dp_sgd.encoder import NetworkEncoder
from dpops.learners.dp_sgd.export import SavedModelPredictor, export_tabular, input_names
from dpops.learners.dp_sgd.lineage import find_origin
from dpops.learners.dp_sgd.starting_weights import StartingWeights, starting_weights, state_digests
from dpops.learners.dp_sgd.trainer import Progress, Trainer
from dpops.ledger import models
from dpops.ledger.stored_results import Estimate, TrainingAudit
from dpops.ledger.tables import ChargeRow, ModelRow
from dpops.measure import estimates
from dpops.measure.ranges import find_range
from dpops.noise.histogram import HistogramQuota
from dpops.noise.sampler import People
from dpops.project.card import Card
from dpops.project.project import Project
from dpops.project.schema import Schema
from dpops.targets.artifact import Artifact

_ALONE = WorkerGroup()


@dataclass(frozen=True)
class FitResult:
    artifact: Artifact
    card: Card
    audit: TrainingAudit
    start: StartingWeights

    def store(
        self, session: Session, charge: ChargeRow, ancestors: Iterable[int], fingerprint: str | None
    ) -> ModelRow:
        origin = find_origin(session, self.start, self.card)
        return models.store(
            session,
            charge,
            digest=self.artifact.digest,
            archive=self.artifact.archive,
            card=origin.on_card(_as_json(self.card)),
            ancestors=origin.ancestors.union(ancestors),
            fingerprint=fingerprint,
            audit=self.audit,
        )


def learn(
    project: Project,
    rows: Rows,
    schema: Schema,
    mechanisms: Mapping[str, Mechanism],
    parent: tuple[Artifact, Schema] | None = None,
    progress: Progress | None = None,
    workers: WorkerGroup = _ALONE,
) -> FitResult:
    """Spends the mechanisms `people`, `training` and, if it is there, `ranges`."""
    mechanism = mechanisms["training"]
    assert isinstance(mechanism, DpSgd)
    # The charge pays for one count and one search for ranges, so the leader alone makes them.
    survey = _survey(rows, schema, mechanisms).model_dump_json() if workers.is_chief else ""
    found = _Survey.model_validate_json(workers.broadcast_text(survey))
    encoder = NetworkEncoder(schema.model_copy(update={"found_ranges": found.ranges}))
    rate = tabular.learning_rate(project, mechanism, warm=parent is not None)
    step = tabular.project_step(project, encoder, rate)
    # A network that the project builds for itself may come with trained weights.
    built = project.settings.model.build and not parent
    start = starting_weights(step.learner.model) if built else StartingWeights()
    if parent:
        tabular.start_from(
            step.learner.model, encoder, SavedModelPredictor(parent[0]).weights, parent[1]
        )
    step.workers = workers
    workers.sync_weights(step.learner.model)
    before = state_digests(step.learner.model)
    trainer = Trainer(step, mechanism, public_people=max(found.people.value, 1))
    rows = rows[workers.owns(rows.shards)] if workers.size > 1 else rows
    batch = tabular.encode_rows(rows, encoder)
    audit = audit_training(
        trainer, trainer.train(batch, rows.person_index, average=True, progress=progress)
    )

    card = Card(
        table_schema=encoder.schema,
        architecture=project.architecture(),
        people=found.people,
        warm_start=parent[0].digest if parent else None,
        files=() if project.feed else tuple(map(mark_of, project.data_files())),
        weights=tuple(sorted(state_digests(step.learner.model) - before)),
    )
    notes = {"project": project.name, "inputs": input_names(schema.features), **_as_json(card)}
    # The export leaves the ledger, and the marks would give away the files' number and names.
    del notes["files"], notes["weights"]
    artifact = export_tabular(step.learner.model, encoder, json.dumps(notes))
    return FitResult(artifact, card, audit, start)


def _as_json(card: Card) -> dict[str, Any]:
    return card.model_dump(mode="json", exclude_none=True, by_alias=True)


class _Survey(BaseModel):
    people: Estimate
    ranges: dict[str, tuple[float, float]]


def _survey(rows: Rows, schema: Schema, mechanisms: Mapping[str, Mechanism]) -> _Survey:
    """Count the people, and find as many missing ranges as were paid for."""
    paid = {name: HistogramQuota(m) for name, m in mechanisms.items() if isinstance(m, Gaussian)}
    counted = paid["people"].histogram(
        np.zeros(len(People.from_person_index(rows.person_index)), int), 1
    )
    found = dict(schema.found_ranges)
    if quota := paid.get("ranges"):
        columns = rows.one_for_each_person().columns
        for name in schema.without_range()[: quota.left // HISTOGRAMS_A_RANGE]:
            values = columns[name]
            assert not isinstance(values, Text)
            if bounds := find_range(
                values[~np.isin(values, NetworkEncoder(schema).missing_numbers)], quota
            ):
                found[name] = bounds
    return _Survey(people=estimates.count(counted), ranges=found)
