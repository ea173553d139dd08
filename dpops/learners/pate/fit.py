"""Has the teachers label public rows, trains the student, and exports it, all in memory."""

import bisect
import math
from collections.abc import Iterator
from functools import partial

import numpy as np
from sqlalchemy.orm import Session

from dpops.accounting.mechanisms.training import Pate
from dpops.errors import InputError
from dpops.learners.base import FitResult, Origin, StoredModel, TrainingRun
from dpops.learners.boosted.cells import CellEncoder
from dpops.learners.boosted.fit import check_boosted, export_boosted
from dpops.learners.boosted.predictor import BoostedPredictor
from dpops.learners.pate import teachers as teaching
from dpops.learners.pate.audit import audit_votes
from dpops.learners.pate.public_rows import PublicRows, TeacherInputs
from dpops.learners.pate.student import Labels, train_student
from dpops.ledger import models
from dpops.ledger.budgets import HOLDOUT_SHARE
from dpops.measure.ranges import estimate_count_and_scales
from dpops.measure.score_calibration import fit_calibration
from dpops.noise.histogram import Floats
from dpops.noise.votes import VoteQuota
from dpops.project.card import TableCard
from dpops.project.project import Project
from dpops.project.schema import Schema

# A teacher is tried on this many rows for each class, until it works.
_TRIAL_ROWS_PER_CLASS = (3, 10, 30, 100, 300)


def check_pate(project: Project, architecture: str, schema: Schema) -> tuple[int, list[str]]:
    """Try a teacher and the student's export. Returns the fewest people, and any notes."""
    public, model, notes = PublicRows.from_project(project, schema), project.settings.model, []
    check_boosted(project, architecture, schema)
    with teaching.start_teachers(project) as teachers:
        rows = _fewest_rows(project, teachers, schema, public)
    people = math.ceil(rows * model.teachers / (1 - HOLDOUT_SHARE))
    if rows and not project.settings.data.probe:
        notes.append(
            f"A teacher fails on fewer than {rows:,} rows, so {model.teachers:,} of them need "
            f"about {people:,} people. [data] probe = true would check that before paying."
        )
    if public.has_ids:
        notes.append(
            f'[model] public has the column "{project.settings.data.person}". Its rows get no '
            "protection, so they must not be about the budget's people."
        )
    return people, notes


def _fewest_rows(
    project: Project, teachers: teaching.Teachers, schema: Schema, public: PublicRows
) -> int:
    """How many public rows, with made-up labels, a teacher needs. It is 0 if a handful will do."""
    inputs, classes = TeacherInputs(schema, public), len(schema.predicted.names)

    def failure_on(count: int) -> str:
        rows = np.arange(count)
        matrix = inputs.matrix(*inputs.encode(public.take(rows % public.count), count))
        return teachers.failure_on(matrix, rows % classes)

    failed = 0
    for count in (each * classes for each in _TRIAL_ROWS_PER_CLASS):
        if not (failure := failure_on(count)):
            between = range(failed + 1, count) if failed else range(0)
            return between.start + bisect.bisect(between, False, key=lambda n: not failure_on(n))
        failed = count
    raise InputError(
        f'[model] teacher = "{project.settings.model.teacher}" failed on public rows: {failure}.\n'
        "  Called with no arguments, it must give an object with fit(X, y) and predict(X). This "
        "cost no budget."
    )


def fit_pate(project: Project, architecture: str, run: TrainingRun) -> FitResult:
    mechanism, count = run.noise.take("training", Pate), project.settings.model.teachers
    public = PublicRows.from_project(project, run.schema)
    earlier = Labels.from_files(run.parent.artifact.files() if run.parent else {})
    quota, inputs = VoteQuota(mechanism), TeacherInputs(run.schema, public)
    asked = earlier.next_queries(public.count, quota.left)
    queries = inputs.matrix(*inputs.encode(public.take(asked), len(asked)))
    numbers, slots = inputs.encode(run.rows.columns, len(run.rows.labels))
    with teaching.start_teachers(project) as teachers:
        # This machine may lack the teacher, and every one would then abstain.
        _fewest_rows(project, teachers, run.schema, public)

        def ballots() -> Iterator[Floats]:
            for done, own in enumerate(teaching.partition(run.rows, count), 1):
                labels = run.rows.labels[own].astype(np.int64)
                yield teachers.ballot(inputs.matrix(numbers[own], slots[own]), labels, queries)
                if run.progress:
                    run.progress(done, count)

        answers = quota.labels(ballots(), len(asked), len(run.schema.predicted.names))
        share_memory = teachers.share_memory()
    audit = audit_votes(mechanism, quota.spare, len(answers), count, share_memory=share_memory)

    found, labels = (
        estimate_count_and_scales(run.rows, run.schema, run.noise),
        earlier.followed_by(asked, answers),
    )
    learnt = train_student(encoder := CellEncoder(found.scaled), public, labels)
    calibration = None
    if "calibration" in run.noise:
        calibration = fit_calibration(BoostedPredictor(encoder, learnt.model), run.rows, run.noise)
    card = TableCard(
        learner="pate",
        table_schema=found.scaled,
        architecture=architecture,
        people=found.people,
        warm_start=run.parent.artifact.digest if run.parent else None,
        weights=(),
        calibration=calibration,
    )
    artifact = export_boosted(project, card, encoder, learnt, labels.to_files())
    return FitResult(StoredModel(artifact, card), audit, partial(_origin, public.generator))


def _origin(generator: str | None, session: Session) -> Origin:
    """The student's ε covers the synthetic table whose rows it learnt from."""
    if generator is None:
        return Origin()
    model = models.with_digest(session, generator)
    return Origin(frozenset(model.lineage)) if model else Origin(unknown=True)
