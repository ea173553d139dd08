"""How far a synthetic table's marginals are from those of held-out people."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import cast

import numpy as np

from dpops.data.columns import Column
from dpops.data.levels import CellMatrix, Values, domain_of, in_units, joint_cells, levels_of
from dpops.ledger.stored_results import Estimate
from dpops.measure.estimates import critical_value
from dpops.noise.histogram import Floats, HistogramQuota
from dpops.noise.sampler import Indices
from dpops.project.schema import Schema

_NUMBER_BINS, _CATEGORY_BINS = 6, 12


def comparable_bins(
    schema: Schema, synthetic: Values, held_out: Mapping[str, Column]
) -> tuple[CellMatrix, CellMatrix, list[int]]:
    """Sort both tables into bins that come from the synthetic rows. Also count each column's bins.

    The generator's own cells would hide what it has lost. Here, a number beyond all synthetic ones
    and a value that is written as "(other)" each have a bin that no synthetic row is in.
    """
    found = [
        _value_bins(schema, name, synthetic[name], held_out[name])
        if domain_of(schema, name).values is not None
        else _number_bins(schema, name, synthetic[name], held_out[name])
        for name in schema.features
    ]
    made, real, sizes = zip(*found, strict=True)
    return np.array(made, np.int16), np.array(real, np.int16), list(sizes)


def _number_bins(schema: Schema, name: str, *both: Column | Floats) -> tuple[Indices, Indices, int]:
    made, real = (in_units(schema, name, domain_of(schema, name), cast(Floats, of)) for of in both)
    known = np.zeros(1) if np.isnan(made).all() else made[~np.isnan(made)]
    steps = np.quantile(known, np.linspace(0, 1, _NUMBER_BINS + 1)[1:], method="lower")
    edges = np.unique([np.nextafter(known.min(), -np.inf), *steps])

    def bins(units: Floats) -> Indices:
        return np.where(np.isnan(units), len(edges) + 1, np.searchsorted(edges, units))

    return bins(made), bins(real), len(edges) + 2


def _value_bins(schema: Schema, name: str, *both: Column | Floats) -> tuple[Indices, Indices, int]:
    domain = domain_of(schema, name)
    made, real = (levels_of(schema, name, domain, of) for of in both)
    counts = np.bincount(made, minlength=domain.level_count)
    bins = np.minimum(np.argsort(np.argsort(-counts, kind="stable")), _CATEGORY_BINS - 1)
    lost = real == domain.level_count - 2
    return bins[made], np.where(lost, bins.max() + 1, bins[real]), int(bins.max()) + 2


def marginal_error(
    synthetic: CellMatrix, held_out: CellMatrix, sizes: Sequence[int], quota: HistogramQuota
) -> Estimate:
    """Estimate the mean total variation distance over pairs of columns, with two of the quota.

    The held-out people are a sample, so even a perfect table would be some distance from them. The
    estimate leaves that part out. Its interval reaches from the distance less all of that part to
    the distance with it, which bound the true error by the triangle and by Jensen's inequality.
    """
    people = max(quota.histogram(np.zeros(held_out.shape[1], np.int64), 1).total, 1)
    shares = {
        pair: np.bincount(
            joint_cells(synthetic, pair, sizes), minlength=math.prod(sizes[at] for at in pair)
        )
        / synthetic.shape[1]
        for pair in combinations(range(len(sizes)), 2)
    }
    counted = ((joint_cells(held_out, pair, sizes), people * of) for pair, of in shares.items())
    distance = quota.mean_distance(counted) / (2 * people)
    # The mean absolute deviation of a binomial share, which is twice the share if that is tiny.
    deviations = (
        np.minimum(2 * p, np.sqrt(2 / math.pi * p * (1 - p) / people)) for p in shares.values()
    )
    by_chance = float(np.mean([each.sum() / 2 for each in deviations]))
    margin = critical_value() * math.sqrt((quota.noise / people) ** 2 + 0.25 / people)
    value = math.sqrt(max(0, max(distance, 0) ** 2 - by_chance**2))
    low, high = distance - by_chance - margin, max(distance, 0) + margin
    return Estimate(value=min(value, 1), low=min(max(low, 0), 1), high=min(high, 1))
