"""What comparisons of new data with a deployed model's data have found."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from dpops.ledger.evidence import Drift
from dpops.ledger.tables import DriftRow


def of_project(session: Session, project: str) -> list[DriftRow]:
    """Oldest first."""
    return list(session.scalars(select(DriftRow).filter_by(project=project).order_by(DriftRow.id)))


def latest(session: Session, project: str) -> DriftRow | None:
    newest_first = select(DriftRow).filter_by(project=project).order_by(DriftRow.id.desc())
    return session.scalar(newest_first.limit(1))


def figures(row: DriftRow) -> Drift:
    return Drift.model_validate(row.figures)
