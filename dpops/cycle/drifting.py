"""Counting rows for drift: a new model's own data, and new data in the deployed model's cells."""

from collections.abc import Iterator, Mapping

import numpy as np

from dpops.cycle.baseline import Baseline, mark_of
from dpops.cycle.paid import Paid
from dpops.cycle.plan import BESIDES_FEATURES
from dpops.data.population import Rows
from dpops.data.table import Column, Table
from dpops.ledger.evidence import Drift, Profile
from dpops.measure import cells
from dpops.measure.drift import compare
from dpops.measure.predictions import Predictions
from dpops.noise.histogram import Allowance
from dpops.project.card import Encoding
from dpops.project.columns import is_number
from dpops.project.project import Project
from dpops.training.encoder import Encoder
from dpops.training.export import Exported


def in_cycle(
    project: Project,
    paid: Paid,
    allowance: Allowance,
    model: tuple[Exported, Encoding],
    rows: Rows,
    baseline: Baseline | None,
) -> tuple[Profile, Drift | None]:
    """Half the allowance describes the model's `rows`, and half compares the new ones among them.

    With nothing to compare with, both halves describe.
    """
    (exported, encoding), each = model, allowance.left // 2
    files = [] if project.feed else project.data_files()
    # The charge fixed the number of histograms, and the project file may have grown since.
    names = list(encoding.features)[: each - BESIDES_FEATURES]
    own = _cells(exported, encoding, rows, names, label=True)
    profile = Profile(
        files=[mark_of(file) for file in files],
        counts=[column.counted(allowance, 1 if baseline else 2) for column in own],
    )
    if baseline is None:
        return profile, None
    # Old rows would dilute new ones.
    if 0 < len(unseen := baseline.unseen(files)) < len(files):
        data = project.settings.data
        table = Table(unseen, data, encoding.features, encoding.label, data.person)
        rows = paid.people_in(table).train
        del table
    return profile, against(baseline, rows, encoding, allowance, project.settings.drift.threshold)


def against(
    baseline: Baseline, rows: Rows, read_as: Encoding, allowance: Allowance, threshold: float
) -> Drift | None:
    """Compare those columns of the rows that still mean what they did, if there are any."""
    old, counted = baseline.encoding, baseline.profile.counts
    alike = {
        name
        for name, feature in read_as.features.items()
        if name in old.features and is_number(feature) == is_number(old.features[name])
    }
    names = [c.name for c in counted if c.kind == "feature" and c.name in alike]
    columns = _cells(
        Exported(baseline.bundle) if alike == set(old.features) else None,
        old,
        rows,
        names[: allowance.left - BESIDES_FEATURES],
        label=read_as.label == old.label,
    )
    new = [column.counted(allowance) for column in columns]
    return compare(baseline.bundle.digest, counted, new, threshold) if new else None


def _cells(
    exported: Exported | None, encoding: Encoding, rows: Rows, names: list[str], *, label: bool
) -> Iterator[cells.Cells]:
    """A column at a time, since all at once would take more memory than the rows do."""
    chosen, encoder = rows.one_for_each_person(), Encoder(encoding)
    for name in names:
        yield cells.of_feature(encoder, name, chosen.columns[name])
    if label:
        yield cells.of_label(encoding.label, chosen.labels.astype(np.float64))
    if exported:
        scores = predictions(exported, encoding, chosen, chosen.columns)
        yield cells.of_score(encoding.label, scores)


def predictions(
    exported: Exported, encoding: Encoding, rows: Rows, columns: Mapping[str, Column]
) -> Predictions:
    """The model's answers for these columns, beside the rows' labels."""
    answers = exported.answer_columns(encoding, columns, len(rows.labels))
    outputs = answers.get("probabilities", answers["score"][:, None])
    return Predictions.of(encoding.label.task, outputs, rows.labels, encoding.label.range)
