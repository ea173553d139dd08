"""The metrics of every project. Each query covers all projects at once."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import get_args

from sqlalchemy import Text, cast, func, select, union_all
from sqlalchemy.orm import Session

from dpops.gate.verdict import Outcome
from dpops.ledger import drifts
from dpops.ledger.stored_results import DriftOutcome
from dpops.ledger.tables import BudgetRow, CountRow, DeploymentRow, DriftRow, ProjectRow, VerdictRow
from dpops.monitoring.budget_history import Count
from dpops.monitoring.metrics import model_metrics
from dpops.monitoring.metrics.names import Sample


def samples(session: Session) -> Iterator[Sample]:
    query = select(ProjectRow.name, ProjectRow.at, BudgetRow.name).join(BudgetRow)
    budget_of = {}
    for project, start, budget in session.execute(query):
        budget_of[project] = budget
        labels = {"budget": budget, "project": project}
        yield "project_start_timestamp_seconds", labels, start.timestamp()
    for name, labels, value in (
        *_verdicts(session, list(budget_of)),
        *_reasons(session),
        *_drift(session),
        *_counts(session),
        *_last_success(session),
        *model_metrics.samples(session),
    ):
        if labels["project"] in budget_of:
            yield name, {"budget": budget_of[labels["project"]], **labels}, value


def _verdicts(session: Session, projects: list[str]) -> Iterator[Sample]:
    kind = VerdictRow.project, VerdictRow.outcome
    rows = session.execute(select(*kind, func.count()).group_by(*kind))
    counts = Counter({(project, outcome): count for project, outcome, count in rows})
    for project in projects:
        for outcome in get_args(Outcome):
            labels = {"project": project, "outcome": outcome}
            yield "verdicts_total", labels, counts[project, outcome]


def _reasons(session: Session) -> Iterator[Sample]:
    latest = set(session.scalars(select(func.max(VerdictRow.id)).group_by(VerdictRow.project)))
    # SQL for JSON lists differs between databases, so group by the text and parse it here.
    kind = VerdictRow.project, cast(VerdictRow.reasons, Text)
    query = select(*kind, func.count(), func.max(VerdictRow.id)).group_by(*kind)
    counts: Counter[tuple[str, str]] = Counter()
    for project, reasons, count, last in session.execute(query):
        for code in sorted({reason["code"] for reason in json.loads(reasons)}):
            counts[project, code] += count
            if last in latest:
                yield "blocked", {"project": project, "reason": code}, 1
    for (project, code), count in sorted(counts.items()):
        yield "verdict_reasons_total", {"project": project, "reason": code}, count


def _drift(session: Session) -> Iterator[Sample]:
    latest = select(func.max(DriftRow.id)).group_by(DriftRow.project)
    for row in session.scalars(select(DriftRow).where(DriftRow.id.in_(latest))):
        labels, drift = {"project": row.project}, drifts.figures(row)
        yield "drift_timestamp_seconds", labels, row.at.timestamp()
        for outcome in get_args(DriftOutcome):
            yield "drift", {**labels, "outcome": outcome}, outcome == drift.outcome
        for shift in drift.shifts:
            if shift.outcome != "too_little_data":
                column = {**labels, "kind": shift.kind, "column": shift.name}
                yield "drift_distance", column, shift.distance.value


def _counts(session: Session) -> Iterator[Sample]:
    latest = select(func.max(CountRow.id)).group_by(CountRow.project)
    for row in session.scalars(select(CountRow).where(CountRow.id.in_(latest))):
        labels, count = {"project": row.project}, Count.from_row(row)
        yield "people_with_room", labels, count.with_room.value
        yield "people_needed", labels, count.needed
        yield "people_count_timestamp_seconds", labels, count.at.timestamp()


def _last_success(session: Session) -> Iterator[Sample]:
    """Yield the time of each project's last deployment or drift check that found no drift.

    Such a check counts because it is the normal result for a pipeline that retrains only on drift.
    Rollbacks do not count.
    """
    successes = union_all(
        select(DeploymentRow.project, DeploymentRow.at).where(~DeploymentRow.rollback),
        select(DriftRow.project, DriftRow.at).where(
            DriftRow.cycle_id.is_(None), DriftRow.figures["outcome"].as_string() == "stable"
        ),
    ).subquery()
    query = select(successes.c.project, func.max(successes.c.at)).group_by(successes.c.project)
    for project, at in session.execute(query):
        yield "last_success_timestamp_seconds", {"project": project}, at.timestamp()
