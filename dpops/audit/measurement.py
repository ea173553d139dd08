"""Measures a model: its quality on held-out people, and the membership attacks on it."""

from collections.abc import Sequence
from functools import partial

from dpops.audit.membership import private_attacks
from dpops.audit.scores import ScoredPeople
from dpops.data.population import Rows
from dpops.ledger.stored_results import Measurement
from dpops.measure.predictions import Predictor, predict_labelled
from dpops.measure.quality import quality
from dpops.noise.charged import ChargedNoise
from dpops.project.schema import Label


def score_people(predictor: Predictor, label: Label, rows: Rows) -> ScoredPeople:
    """Run the model on one random row of each person."""
    chosen = rows.one_for_each_person()
    predict = partial(predict_labelled, predictor, label, chosen.labels)
    return ScoredPeople.from_model(predict, chosen.columns)


def measure_scores(
    members: ScoredPeople,
    held_out: ScoredPeople,
    noise: ChargedNoise,
    classes: Sequence[str],
    delta: float,
) -> Measurement:
    """Compute the noised attack results and quality figures, spending histograms of `noise`."""
    membership = private_attacks(members, held_out, noise, classes, delta)
    figures = quality(held_out.predictions, *map(noise.histograms, ("bin_edges", "quality")))
    return Measurement(finite=True, membership=membership, quality=figures)
