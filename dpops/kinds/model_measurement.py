"""Takes all the measurements of a predictive model that a cycle paid for."""

from collections.abc import Iterator, Sequence

import numpy as np

from dpops.audit.measurement import measure_scores, score_people
from dpops.data.columns import Column, Text
from dpops.data.encoding import Encoder
from dpops.data.features import Features
from dpops.data.population import Population, Rows
from dpops.kinds.base import Loaded
from dpops.ledger.stored_results import Comparison, Measurement, Subgroup
from dpops.measure.auc import RocFit
from dpops.measure.comparison import compare_aucs, compare_means
from dpops.measure.predictions import Predictions, predict_labelled
from dpops.measure.quality import measure_roc, quality_by_subgroup
from dpops.noise.charged import ChargedNoise
from dpops.project.figures import main_figure
from dpops.project.file_tables import MAX_SUBGROUPS
from dpops.project.schema import Schema, is_number, listed_values


def measure_model(
    candidate: Loaded,
    people: Population,
    noise: ChargedNoise,
    delta: float,
    serving: Loaded | None,
    subgroup_columns: Sequence[str],
) -> Measurement:
    """Measure with one random row of each person. All held-out figures use the same row."""
    predictor, schema, rows = (
        candidate.predictor,
        candidate.schema,
        people.holdout.one_for_each_person(),
    )
    members = score_people(predictor, schema.predicted, people.train.one_for_each_person())
    held_out = score_people(predictor, schema.predicted, rows)
    found, roc = measure_scores(members, held_out, noise, schema.predicted.names, delta)
    own, comparison = held_out.predictions, None
    if serving and "comparison" in noise:
        comparison = _compare(own, roc, schema, serving, rows, noise)
    subgroups = list(_subgroups(own, roc, schema, subgroup_columns, rows, noise))
    return found.model_copy(update={"comparison": comparison, "subgroups": subgroups})


def _compare(
    own: Predictions,
    roc: RocFit | None,
    schema: Schema,
    serving: Loaded,
    rows: Rows,
    noise: ChargedNoise,
) -> Comparison | None:
    """Score the same rows with the serving model. A column that the data lacks is left blank."""
    if roc and "serving_quality" not in noise:
        return None
    columns, absent = {}, []
    for name, feature in serving.schema.inputs().items():
        column = rows.columns.get(name)
        if column is None or isinstance(column, Text) == is_number(feature):
            column = rows.other_columns.get(name)
        absent += [name] * (column is None)
        columns[name] = _blank(len(rows.labels), is_number(feature)) if column is None else column
    other = predict_labelled(serving.predictor, schema.predicted, rows.labels, columns)
    if roc:
        fits = roc, measure_roc(other, *map(noise.histograms, ("bin_edges", "serving_quality")))
        difference = compare_aucs(own, other, fits, noise.histograms("comparison"))
    else:
        difference = compare_means(own, other, noise.histograms("comparison"))
    figure = main_figure(own.task)
    return Comparison(
        reference=serving.digest, figure=figure, difference=difference, blank_columns=absent
    )


def _blank(rows: int, number: bool) -> Column:
    if number:
        return np.full(rows, np.nan, np.float32)
    return Text(np.array([""], object), np.zeros(rows, np.int8))


def _subgroups(
    own: Predictions,
    roc: RocFit | None,
    schema: Schema,
    names: Sequence[str],
    rows: Rows,
    noise: ChargedNoise,
) -> Iterator[Subgroup]:
    features = Features(schema, rows.columns)
    for name in names[: noise.histograms("subgroups").left] if "subgroups" in noise else ():
        listed = listed_values(schema.features.get(name, "category"))
        if 0 < len(listed) <= MAX_SUBGROUPS and isinstance(column := features[name], Text):
            slots = Encoder(schema).slots(name, column.values)[column.codes].astype(np.int64)
            quota = noise.histograms("subgroups")
            yield from quality_by_subgroup(own, roc, name, listed, slots, quota)
