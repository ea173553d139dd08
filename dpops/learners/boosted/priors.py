"""Turns noised sums into a term's values, as the posterior mean under a Gaussian prior.

How large and how rough a term is are unknown too, so the mean is averaged over several priors, by
how likely each makes the sums. This reads noised figures only.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from dpops.learners.boosted.evidence import Evidence
from dpops.noise.histogram import Floats
from dpops.project.schema import Bins

# Standard deviations of a term, in the loss's unit.
SCALES = 2.0 ** np.arange(-6, 2.1, 0.5)


def around(typical: float, spread: float) -> Floats:
    """The logarithm of a belief about which of `SCALES` a term has."""
    return np.asarray(-0.5 * (np.log(SCALES / typical) / spread) ** 2)


def number_shapes(bins: Bins) -> list[Floats]:
    """Covariances of a number's bins and its missing value: nearly straight, curved, and rough."""
    shares, edges = np.array(bins.shares), np.array(bins.edges)
    # Every bin has some extent, so that a curve can go on rising in a thin tail.
    extents = 0.5 * shares + 0.5 / len(shares)
    rank = np.cumsum(extents) - extents / 2
    middles = np.append(edges, edges[-1])
    lines = sum(np.outer(line, line) for line in (_standard(x, shares) for x in (rank, middles)))
    apart = abs(rank[:, None] - rank)
    smooth, rough = np.exp(-((apart / 0.25) ** 2)), np.exp(-apart / 0.1)
    shapes = (
        lines / 2 + 0.1 * smooth,
        lines / 4 + smooth + 0.1 * rough,
        lines / 8 + smooth / 2 + rough,
    )
    padded = [np.pad(shape, (0, 1)) for shape in shapes]
    for shape in padded:
        shape[-1, -1] = 2
    return padded


def _standard(values: Floats, shares: Floats) -> Floats:
    centred = values - shares @ values
    spread = max(float(np.sqrt(shares @ centred**2)), 1e-30)
    return np.asarray(2 * np.arcsinh(np.clip(centred / spread, -20, 20) / 2))


def posterior(
    evidence: Evidence,
    values: Floats,
    shapes: Sequence[Floats],
    belief: Floats,
    sampling: float,
    unit: float,
) -> tuple[Floats, Floats]:
    """Return a term's new values, and the log-likelihood of each of `SCALES`.

    Args:
        values: Its present values.
        shapes: Covariances of the cells. With none, the cells are independent.
        belief: The logarithm of the prior on `SCALES`.
        sampling: The variance of a gradient between samples of people, for each unit of curvature.
        unit: The loss's unit.
    """
    found, likelihood = np.zeros_like(values), np.zeros(len(SCALES))
    # Empty cells all have the same value. One that has left it is in use, even if the model is now
    # so sure of its rows that their curvature has sunk into the noise.
    in_use = values != np.median(values, axis=0)
    curvatures = np.where(in_use, np.maximum(evidence.curvature, 0), evidence.usable_curvature)
    for output, curvature in enumerate(curvatures.T):
        # Newton's step as a regression: seen = design * values + standard normal noise.
        noise = np.sqrt(evidence.variance + sampling * curvature)
        seen = (evidence.gradient[:, output] + curvature * values[:, output]) / noise
        design = unit * curvature / noise
        each = [_means(seen, design, shape) for shape in shapes] or [_means(seen, design, None)]
        means, fits = zip(*each, strict=True)
        found[:, output] = softmax(np.array(fits) + belief).ravel() @ np.concatenate(means)
        likelihood += np.max(fits, axis=0)
    return unit * found, likelihood


def _means(seen: Floats, design: Floats, shape: Floats | None) -> tuple[Floats, Floats]:
    """The posterior mean and the log-likelihood under each of `SCALES`.

    The level that all cells share has a standard normal prior of its own, whatever the scale.
    """
    powers, of_level = design**2, design
    if shape is not None:
        powers, axes = np.linalg.eigh(design[:, None] * shape * design)
        seen, of_level = seen @ axes, design @ axes
    variances = 1 + np.outer(SCALES**2, np.maximum(powers, 0))
    precision = 1 + (1 / variances) @ of_level**2
    level = ((1 / variances) @ (of_level * seen) / precision)[:, None]
    left = seen - level * of_level
    misfit = np.sum(np.log(variances) + left**2 / variances, axis=1) + level[:, 0] ** 2
    pull = SCALES[:, None] ** 2 * left / variances
    own = pull * design if shape is None else (pull @ axes.T * design) @ shape
    return level + own, -0.5 * (misfit + np.log(precision))
