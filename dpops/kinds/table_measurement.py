"""Takes all the measurements of a synthetic table that a cycle paid for."""

from collections.abc import Mapping
from typing import Protocol, cast

import numpy as np

from dpops.audit.copies import COPY_SCORES, copy_scores
from dpops.audit.roc import ScoreHistograms, summarise
from dpops.data.columns import Column
from dpops.data.features import Features
from dpops.data.levels import CellMatrix, Values, cells_of
from dpops.data.population import Population
from dpops.kinds.base import Loaded
from dpops.ledger.stored_results import Measurement
from dpops.measure.bins import bin_indices
from dpops.measure.downstream import predict_from_synthetic
from dpops.measure.marginal_error import comparable_bins, marginal_error
from dpops.measure.quality import quality
from dpops.noise.charged import ChargedNoise
from dpops.noise.histogram import Floats
from dpops.noise.sampler import Indices
from dpops.project.schema import Schema

# The attack by density cuts its scores where it would cut these shares of the synthetic rows.
_DENSITY_CUTS = (0.1, 0.3, 0.5, 0.7, 0.9, 0.99)


class StoredTable(Protocol):
    """What measuring needs of a loaded generator."""

    @property
    def schema(self) -> Schema:
        """Its schema, with the features in the order of its columns."""

    def exported_rows(self) -> Values:
        """The rows that its export holds, as they are written there."""

    def density_ratio(self, cells: CellMatrix) -> Floats:
        """The logarithm of how much likelier it makes each row than independent columns would."""


def measure_table(
    candidate: Loaded, people: Population, noise: ChargedNoise, delta: float
) -> Measurement:
    """Measure the rows that ship, and their generator, with one random row of each person."""
    generator = cast(StoredTable, candidate.predictor)
    schema = generator.schema
    rows, names = generator.exported_rows(), list(schema.features)
    members, held_out = (
        Features(schema, block.one_for_each_person().columns)
        for block in (people.train, people.holdout)
    )
    densities = generator.density_ratio(cells_of(schema, rows, names))
    cuts = np.unique(np.quantile(densities, _DENSITY_CUTS))

    def by_density(group: Mapping[str, Column]) -> Indices:
        return bin_indices(generator.density_ratio(cells_of(schema, group, names)), cuts)

    def by_copies(group: Mapping[str, Column]) -> Indices:
        return copy_scores(schema, rows, group)

    attacks = [
        ScoreHistograms(
            name,
            noise.histograms("member_scores").histogram(score(members), size),
            noise.histograms("held_out_scores").histogram(score(held_out), size),
        )
        for name, score, size in (
            ("density", by_density, len(cuts) + 1),
            ("copies", by_copies, COPY_SCORES),
        )
    ]
    binned = comparable_bins(schema, rows, held_out)
    figures = {"marginal_error": marginal_error(*binned, noise.histograms("marginal_error"))}
    label = schema.favoured
    ranks = "bin_edges" if label and label.positive else "quality"
    if label and ranks in noise:
        scored = predict_from_synthetic(schema, label, rows, held_out)
        figures |= quality(scored, noise.histograms(ranks), noise.histograms("quality"))[0]
    return Measurement(
        finite=True,
        quality=figures,
        membership=summarise(attacks, [], delta),
        like_chance="auc" in figures and figures["auc"].low <= 0.5,
    )
