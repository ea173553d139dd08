"""Stored models, what they descend from, and what was measured of them."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from dpops.ledger.charges import by_budget, lineage_charges, paid_for
from dpops.ledger.stored_results import Measurement, Profile, TrainingAudit
from dpops.ledger.tables import ChargeRow, CycleRow, MeasurementRow, ModelRow


def store(
    session: Session,
    charge: ChargeRow,
    *,
    digest: str,
    archive: bytes,
    card: dict[str, Any],
    ancestors: Iterable[int],
    fingerprint: str | None = None,
    audit: TrainingAudit | None = None,
) -> ModelRow:
    """Store the result of a charge. `ancestors` are the other charges that shaped it.

    Where several budgets paid, the model's ε is the largest that any of them paid, at this
    charge's δ.
    """
    lineage = sorted({charge.id, *ancestors})
    accounts = by_budget(lineage_charges(session, lineage))
    model = ModelRow(
        digest=digest,
        charge=charge,
        lineage=lineage,
        epsilon=max(paid_for(own).epsilon(charge.budget.delta) for own in accounts.values()),
        card=card,
        fingerprint=fingerprint,
        training_audit=audit.model_dump() if audit else None,
        archive=archive,
    )
    session.add(model)
    session.flush()
    return model


def with_digest(session: Session, digest: str) -> ModelRow | None:
    return session.scalar(select(ModelRow).filter_by(digest=digest))


def of_cycle(session: Session, cycle: CycleRow) -> ModelRow | None:
    return of_charge(session, cycle.charge_for("train"))


def of_charge(session: Session, charge: ChargeRow) -> ModelRow | None:
    return session.scalar(select(ModelRow).filter_by(charge_id=charge.id))


def of_project(session: Session, project: str) -> list[ModelRow]:
    """The project's models, newest first."""
    query = select(ModelRow).join(ChargeRow).join(CycleRow).where(CycleRow.project == project)
    return list(session.scalars(query.order_by(ModelRow.id.desc())))


def every(session: Session) -> list[ModelRow]:
    return list(session.scalars(select(ModelRow)))


def has_unknown_start(model: ModelRow) -> bool:
    """Whether some of its starting weights were trained by a run that the ledger does not know."""
    return bool(model.card.get("unknown_start"))


def outside_cycles(session: Session) -> list[ModelRow]:
    """The models that callers trained themselves."""
    query = select(ModelRow).join(ChargeRow).where(ChargeRow.cycle_id.is_(None))
    return list(session.scalars(query))


def add_measurement(
    model: ModelRow, charge: ChargeRow, measurement: Measurement, profile: Profile | None = None
) -> None:
    row = MeasurementRow(charge_id=charge.id, figures=measurement.model_dump())
    if profile:
        row.profile = profile.model_dump()
    model.measurements.append(row)


def store_measurement(
    model_id: int, session: Session, charge: ChargeRow, measurement: Measurement
) -> None:
    """`add_measurement` in the form that `spend_once` takes, once it is given the model."""
    add_measurement(session.get_one(ModelRow, model_id), charge, measurement)


def measurements(model: ModelRow) -> list[Measurement]:
    return [Measurement.model_validate(row.figures) for row in model.measurements]


def latest_measurement(model: ModelRow) -> Measurement | None:
    return next((m for m in reversed(measurements(model)) if not m.extra), None)


def training_audit(model: ModelRow) -> TrainingAudit | None:
    return TrainingAudit.model_validate(model.training_audit) if model.training_audit else None
