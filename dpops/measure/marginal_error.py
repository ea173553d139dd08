"""How far a synthetic table's marginals are from those of held-out people."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from dpops.data.levels import CellMatrix, joint_cells
from dpops.ledger.stored_results import Estimate
from dpops.measure.estimates import critical_value
from dpops.noise.histogram import HistogramQuota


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
