"""Fits a graphical model to noised marginals. This is post-processing, and reads no row.

The model is the one nearest to independent columns, by Kullback-Leibler divergence, plus a penalty
for its squared errors on the marginals. That problem's dual is smooth and convex, and its variables
are the model's log-potentials (Dudík, Phillips and Schapire, 2007).
"""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.optimize import minimize

from dpops.learners.synthetic.graph import Clique, GraphicalModel, Inference
from dpops.learners.synthetic.marginal import Marginal
from dpops.noise.histogram import Floats

# A share of this many deviations of the noise moves halfway from independence to its measurement.
_SHRINKAGE = 0.5
_LEAST_SHARE = 1e-7


class Estimator:
    """Fits models to a growing list of marginals, each from where the last fit ended.

    Args:
        columns: Each column's own marginal, without negative shares. Its place is its number.
    """

    def __init__(self, columns: Sequence[Marginal]) -> None:
        self._columns = columns
        self._numbers = {column.columns[0]: at for at, column in enumerate(columns)}
        self._potentials: Mapping[Clique, Floats] = {}

    def clique(self, marginal: Marginal) -> Clique:
        return tuple(self._numbers[name] for name in marginal.columns)

    def fit(self, marginals: Sequence[Marginal], iterations: int) -> GraphicalModel:
        measured = [*self._columns, *marginals]
        cliques = list(map(self.clique, measured))
        inference = Inference(cliques, [len(column.shares) for column in self._columns])
        shares, variance = (
            np.concatenate([getattr(m, of).ravel() for m in measured])
            for of in ("shares", "variance")
        )
        prior = np.log(np.maximum(shares, _LEAST_SHARE))
        prior[sum(len(column.shares) for column in self._columns) :] = 0
        ridge = _SHRINKAGE * variance / np.sqrt(np.median(variance))
        # Dividing by the root of the curvature makes common and rare cells converge alike.
        scale = 1 / np.sqrt(np.maximum(shares, 0) + ridge)
        ends = np.cumsum([marginal.shares.size for marginal in measured])[:-1]

        def tables(flat: Floats) -> list[Floats]:
            return [
                part.reshape(m.shares.shape)
                for part, m in zip(np.split(flat, ends), measured, strict=True)
            ]

        def dual(scaled: Floats) -> tuple[float, Floats]:
            own = scaled * scale
            log_total, fitted, _ = inference.run(tables(prior + own))
            gradient = np.concatenate([table.ravel() for table in fitted]) - shares + ridge * own
            return log_total - own @ (shares - ridge * own / 2), gradient * scale

        start = [
            self._potentials.get(c, 0 * m.shares).ravel()
            for c, m in zip(cliques, measured, strict=True)
        ]
        limits = {"maxiter": iterations, "ftol": 1e-10}
        found = minimize(
            dual, np.concatenate(start) / scale, jac=True, method="L-BFGS-B", options=limits
        )
        self._potentials = dict(zip(cliques, tables(found.x * scale), strict=True))
        return inference.run(tables(prior + found.x * scale))[2]
