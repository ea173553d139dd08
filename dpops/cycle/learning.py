"""From a block's rows to an exported model, all in memory."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import BaseModel
from sqlalchemy.orm import Session

from dpops.accounting.mechanisms import DpSgd, Gaussian, Mechanism
from dpops.audit.training import audit_training
from dpops.cycle.baseline import mark_of
from dpops.cycle.lineage import origin_of
from dpops.cycle.plan import HISTOGRAMS_A_RANGE
from dpops.data.population import Rows
from dpops.data.table import Text
from dpops.ledger import models
from dpops.ledger.evidence import Estimate, TrainingAudit
from dpops.ledger.tables import ChargeRow, ModelRow
from dpops.measure import estimates
from dpops.measure.ranges import find_range
from dpops.noise.histogram import Allowance
from dpops.noise.sampler import People
from dpops.project.card import Card, Encoding
from dpops.project.project import Project
from dpops.release.bundle import Bundle
from dpops.training import tabular
from dpops.training.encoder import Encoder, marked_missing
from dpops.training.export import Exported, export_tabular, input_names
from dpops.training.starting_weights import StartingWeights, starting_weights, state_digests
from dpops.training.team import Team
from dpops.training.trainer import Progress, Trainer

_ALONE = Team()


@dataclass(frozen=True)
class Learnt:
    bundle: Bundle
    card: Card
    audit: TrainingAudit
    start: StartingWeights

    def store(
        self, session: Session, charge: ChargeRow, ancestors: Iterable[int], fingerprint: str | None
    ) -> ModelRow:
        origin = origin_of(session, self.start, self.card)
        return models.store(
            session,
            charge,
            digest=self.bundle.digest,
            archive=self.bundle.archive,
            card=origin.on_card(_as_json(self.card)),
            ancestors=origin.ancestors.union(ancestors),
            fingerprint=fingerprint,
            audit=self.audit,
        )


def learn(
    project: Project,
    rows: Rows,
    encoding: Encoding,
    mechanisms: Mapping[str, Mechanism],
    parent: tuple[Bundle, Encoding] | None = None,
    progress: Progress | None = None,
    team: Team = _ALONE,
) -> Learnt:
    """Spends the mechanisms `people`, `training` and, if it is there, `ranges`."""
    mechanism = mechanisms["training"]
    assert isinstance(mechanism, DpSgd)
    # The charge pays for one count and one search for ranges, so the leader alone makes them.
    survey = _survey(rows, encoding, mechanisms).model_dump_json() if team.leads else ""
    found = _Survey.model_validate_json(team.told(survey))
    encoder = Encoder(encoding.model_copy(update={"found_ranges": found.ranges}))
    rate = tabular.learning_rate(project, mechanism, warm=parent is not None)
    step = tabular.project_step(project, encoder, rate)
    # A network that the project builds for itself may come with trained weights.
    built = project.settings.model.build and not parent
    start = starting_weights(step.learner.model) if built else StartingWeights()
    if parent:
        tabular.start_from(step.learner.model, encoder, Exported(parent[0]).weights, parent[1])
    step.team = team
    team.start_alike(step.learner.model)
    before = state_digests(step.learner.model)
    trainer = Trainer(step, mechanism, public_people=max(found.people.value, 1))
    rows = rows[team.owns(rows.lots)] if team.size > 1 else rows
    batch = tabular.batch_of(rows, encoder)
    audit = audit_training(
        trainer, trainer.train(batch, rows.owners, average=True, progress=progress)
    )

    card = Card(
        encoding=encoder.encoding,
        architecture=project.architecture(),
        people=found.people,
        warm_start=parent[0].digest if parent else None,
        files=() if project.feed else tuple(map(mark_of, project.data_files())),
        weights=tuple(sorted(state_digests(step.learner.model) - before)),
    )
    notes = {"project": project.name, "inputs": input_names(encoding.features), **_as_json(card)}
    # The export leaves the ledger, and the marks would give away the files' number and names.
    del notes["files"], notes["weights"]
    bundle = export_tabular(step.learner.model, encoder, json.dumps(notes))
    return Learnt(bundle, card, audit, start)


def _as_json(card: Card) -> dict[str, Any]:
    return card.model_dump(mode="json", exclude_none=True)


class _Survey(BaseModel):
    people: Estimate
    ranges: dict[str, tuple[float, float]]


def _survey(rows: Rows, encoding: Encoding, mechanisms: Mapping[str, Mechanism]) -> _Survey:
    """Count the people, and find as many missing ranges as were paid for."""
    paid = {name: Allowance(m) for name, m in mechanisms.items() if isinstance(m, Gaussian)}
    counted = paid["people"].histogram(np.zeros(len(People.of(rows.owners)), int), 1)
    found = dict(encoding.found_ranges)
    if allowance := paid.get("ranges"):
        columns = rows.one_for_each_person().columns
        for name in encoding.without_range()[: allowance.left // HISTOGRAMS_A_RANGE]:
            values = columns[name]
            assert not isinstance(values, Text)
            if bounds := find_range(values[~np.isin(values, marked_missing(encoding))], allowance):
                found[name] = bounds
    return _Survey(people=estimates.count(counted), ranges=found)
