"""Counting rows for drift: a new model's own data, and new data in the deployed model's cells."""

from collections.abc import Iterator, Mapping

import numpy as np

from dpops.cycle.allocation import BESIDES_FEATURES
from dpops.cycle.baseline import DriftReference, mark_of
from dpops.cycle.paid import Paid
from dpops.data.encoding import Encoder
from dpops.data.population import Rows
from dpops.data.table import Column, Table
from dpops.learners.dp_sgd.export import SavedModelPredictor
from dpops.ledger.stored_results import Drift, Profile
from dpops.measure import drift_bins
from dpops.measure.drift import compare
from dpops.measure.predictions import Predictions
from dpops.noise.histogram import HistogramQuota
from dpops.project.project import Project
from dpops.project.schema import Schema, is_number


def in_cycle(
    project: Project,
    paid: Paid,
    quota: HistogramQuota,
    model: tuple[SavedModelPredictor, Schema],
    rows: Rows,
    baseline: DriftReference | None,
) -> tuple[Profile, Drift | None]:
    """Half the allowance describes the model's `rows`, and half compares the new ones among them.

    With nothing to compare with, both halves describe.
    """
    (exported, schema), each = model, quota.left // 2
    files = [] if project.feed else project.data_files()
    # The charge fixed the number of histograms, and the project file may have grown since.
    names = list(schema.features)[: each - BESIDES_FEATURES]
    own = _cells(exported, schema, rows, names, label=True)
    profile = Profile(
        files=[mark_of(file) for file in files],
        counts=[column.counted(quota, 1 if baseline else 2) for column in own],
    )
    if baseline is None:
        return profile, None
    # Old rows would dilute new ones.
    if 0 < len(unseen := baseline.unseen(files)) < len(files):
        data = project.settings.data
        table = Table(unseen, data, schema.features, schema.label, data.person)
        rows = paid.people_in(table).train
        del table
    return profile, against(baseline, rows, schema, quota, project.settings.drift.threshold)


def against(
    baseline: DriftReference, rows: Rows, read_as: Schema, quota: HistogramQuota, threshold: float
) -> Drift | None:
    """Compare those columns of the rows that still mean what they did, if there are any."""
    old, counted = baseline.schema, baseline.profile.counts
    alike = {
        name
        for name, feature in read_as.features.items()
        if name in old.features and is_number(feature) == is_number(old.features[name])
    }
    names = [c.name for c in counted if c.kind == "feature" and c.name in alike]
    columns = _cells(
        SavedModelPredictor(baseline.artifact) if alike == set(old.features) else None,
        old,
        rows,
        names[: quota.left - BESIDES_FEATURES],
        label=read_as.label == old.label,
    )
    new = [column.counted(quota) for column in columns]
    return compare(baseline.artifact.digest, counted, new, threshold) if new else None


def _cells(
    exported: SavedModelPredictor | None,
    schema: Schema,
    rows: Rows,
    names: list[str],
    *,
    label: bool,
) -> Iterator[drift_bins.Cells]:
    """A column at a time, since all at once would take more memory than the rows do."""
    chosen, encoder = rows.one_for_each_person(), Encoder(schema)
    for name in names:
        yield drift_bins.of_feature(encoder, name, chosen.columns[name])
    if label:
        yield drift_bins.of_label(schema.label, chosen.labels.astype(np.float64))
    if exported:
        scores = predictions(exported, schema, chosen, chosen.columns)
        yield drift_bins.of_score(schema.label, scores)


def predictions(
    exported: SavedModelPredictor, schema: Schema, rows: Rows, columns: Mapping[str, Column]
) -> Predictions:
    """The model's answers for these columns, beside the rows' labels."""
    answers = exported.answer_columns(schema, columns, len(rows.labels))
    outputs = answers.get("probabilities", answers["score"][:, None])
    return Predictions.from_outputs(schema.label.task, outputs, rows.labels, schema.label.range)
