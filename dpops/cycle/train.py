"""The train stage: the learner trains in memory, and one transaction stores the model."""

import hashlib
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from sqlalchemy.orm import Session

from dpops import extras
from dpops.cycle.context import StageContext
from dpops.cycle.lookup import paid_cycle, summary, trained_model
from dpops.cycle.result import CycleResult
from dpops.cycle.warm_start import find_warm_start, load_card
from dpops.gate.findings import UNKNOWN_START
from dpops.learners.base import FitResult, StoredModel, TrainingRun
from dpops.ledger import models, people, probes
from dpops.ledger.spending import ChargeSnapshot, spend_once
from dpops.ledger.tables import ChargeRow, ModelRow
from dpops.noise.charged import ChargedNoise

# A model, the other charges that shaped it, and its fingerprint.
_Trained = tuple[FitResult, set[int], str | None]


def run(context: StageContext) -> CycleResult:
    project = context.project
    with context.database.read() as session:
        cycle = paid_cycle(session, project, context.key)
        charge_id = cycle.charge_for("train").id
    spend_once(
        context.database,
        charge_id,
        compute=partial(_train, context),
        store=lambda session, charge, trained: store_model(session, charge, *trained),
    )
    with context.database.read() as session:
        cycle = paid_cycle(session, project, cycle.key)
        card, model = load_card(trained_model(session, cycle)), summary(session, project, cycle)
    notes = [
        f'Too few people to find a range for "{name}", so it is scaled coarsely. Declare one.'
        for name in card.table_schema.without_range()
    ]
    notes += [UNKNOWN_START] * card.unknown_start
    return CycleResult("trained", context.key or cycle.key, (), model, tuple(notes))


def _train(context: StageContext, charge: ChargeSnapshot) -> _Trained:
    extras.require(context.learner.extra)
    with context.database.read() as session:
        start = find_warm_start(session, context.project)
        parent = StoredModel.from_row(start.parent) if start.parent else None
        count = people.count_behind(session, charge.groups)
        probed = probes.behind(session, charge.token)
    fingerprint = context.fingerprint()
    population = context.read_people(charge, start.schema, hashed=True)
    rows, contents = population.train, population.contents
    del population  # Training needs the memory that the held-out rows take.
    fitted = context.learner.fit(
        TrainingRun(
            rows,
            start.schema,
            ChargedNoise(charge.mechanisms),
            parent,
            partial(context.progress, "train"),
            hashlib.sha256(repr((charge.token, fingerprint, start.schema)).encode()).hexdigest(),
        )
    )
    # The settings may have been edited since the charge, or people may have arrived after its
    # count. The model then gets no fingerprint, so that the next run does not find it unchanged.
    paid, wanted = (vars(m) for m in (charge.mechanisms["training"], context.learner.mechanism()))
    up_to_date = paid == wanted | {"noise_multiplier": paid["noise_multiplier"]}
    up_to_date &= ("calibration" in charge.mechanisms) == context.project.settings.model.calibrate
    up_to_date &= count is None or count.fingerprint.partition(" ")[0] == fingerprint
    known = {
        "learner": context.project.settings.model.kind,
        "contents": contents if up_to_date else None,
        "settings": context.settings_fingerprint(),
        "files": context.delivery.marks,
        "unknown_start": bool(parent and parent.card.unknown_start),
    }
    card = fitted.model.card.model_copy(update=known)
    return (
        replace(fitted, model=replace(fitted.model, card=card)),
        {*start.ancestors, *probed, *([count.charge_id] if count else [])},
        fingerprint if up_to_date else None,
    )


def store_model(
    session: Session,
    charge: ChargeRow,
    fitted: FitResult,
    ancestors: Iterable[int],
    fingerprint: str | None,
) -> ModelRow:
    """Store a learner's result. `ancestors` are the other charges that are known to shape it."""
    origin, card = fitted.find_origin(session), fitted.model.card
    return models.store(
        session,
        charge,
        digest=fitted.model.artifact.digest,
        archive=fitted.model.artifact.archive,
        card=card.to_json() | {"unknown_start": card.unknown_start or origin.unknown},
        ancestors=origin.ancestors.union(ancestors),
        fingerprint=fingerprint,
        audit=fitted.audit,
    )
