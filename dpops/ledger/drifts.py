"""Stores and finds drift results: comparisons of new data with a deployed model's data."""

from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from dpops.ledger.stored_results import Drift, Profile
from dpops.ledger.tables import ChargeRow, DriftRow, ModelRow


def of_project(session: Session, project: str) -> list[DriftRow]:
    """The project's drift results, oldest first."""
    return list(session.scalars(select(DriftRow).filter_by(project=project).order_by(DriftRow.id)))


def latest(session: Session, project: str) -> DriftRow | None:
    newest_first = select(DriftRow).filter_by(project=project).order_by(DriftRow.id.desc())
    return session.scalar(newest_first.limit(1))


def of_charge(session: Session, charge: ChargeRow) -> DriftRow | None:
    return session.scalar(select(DriftRow).filter_by(charge_id=charge.id))


def add(
    session: Session, project: str, charge: ChargeRow, drift: Drift, files: Sequence[str] = ()
) -> None:
    row = DriftRow(
        project=project,
        charge_id=charge.id,
        cycle_id=charge.cycle_id,
        figures=drift.model_dump(),
        files=list(files),
    )
    session.add(row)


def load_profile(model: ModelRow) -> Profile | None:
    """Return the noised histograms of the model's training data, if any were stored."""
    stored = (Profile.model_validate(row.profile) for row in model.measurements if row.profile)
    return next(stored, None)


def figures(row: DriftRow) -> Drift:
    return Drift.model_validate(row.figures)
