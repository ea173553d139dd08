"""Decides which sums to ask for, and turns them into a model. It sees noised figures only.

Each feature's curve is fitted in turn, over several passes that favour the strong ones. Trees then
take up what the curves cannot express, for as long as they find something.
"""

from collections.abc import Callable

import numpy as np

from dpops.learners.boosted import priors
from dpops.learners.boosted.cells import CellEncoder
from dpops.learners.boosted.ensemble import DEPTH, Ensemble
from dpops.learners.boosted.evidence import Evidence, with_past
from dpops.learners.boosted.knowledge import Knowledge
from dpops.learners.boosted.residuals import Residuals
from dpops.learners.boosted.start import rescaled, start
from dpops.learners.boosted.trees import LUCKY_GAIN, TreeDrawer, strength
from dpops.noise.histogram import Floats

_CURVE_PRIOR, _TREE_PRIOR = priors.around(0.2, 1.2), priors.around(0.05, 1.0)
# The most that one sum may change a value, in the loss's unit. Newton's steps can overshoot.
_LONGEST_STEP = 2.0
# What is left of the past's weight after a cycle, so that a slow change is followed too.
_KEPT = 0.9
# A curve that moves this far, in the loss's unit, outdates the earlier trees that use its feature.
_LARGE_SHIFT = 0.5
# The part of the later passes that is spread evenly, and not by strength.
_EVEN = 0.3
# Trees stop after the fewest if the recent ones' log-likelihood gain is below the least.
_FEWEST_TREES, _LEAST_GAIN = 12, 15.0
# A model with this many trees improves them and adds no more.
_MOST_TREES = 1_000


class Booster:
    """One cycle's training, which spends all the sums of `rows`.

    Args:
        earlier: What earlier cycles have learnt. It is not changed.
        seed: Draws the trees. Privacy does not depend on it.
        progress: Takes the number of sums that are left.
    """

    def __init__(
        self,
        encoder: CellEncoder,
        rows: Residuals,
        earlier: Knowledge | None,
        seed: int,
        progress: Callable[[int], None] = lambda left: None,
    ) -> None:
        self._rows, self._label, self._progress = rows, encoder.schema.predicted, progress
        self._random = np.random.default_rng(seed)
        self._shapes = {name: priors.number_shapes(bins) for name, bins in encoder.bins.items()}
        outputs = len(self._label.classes or [0])
        curves = {name: np.zeros((size, outputs)) for name, size in encoder.sizes.items()}
        self._model = Ensemble(np.zeros(outputs), curves)
        self._past: dict[str, Evidence] = {}
        if earlier:
            old = earlier.model
            self._model = Ensemble(old.intercept, curves | old.curves, dict(old.trees))
            self._past = {n: of.weighing(_KEPT * of.weight) for n, of in earlier.evidence.items()}
        rows.score_with(self._model)
        self._loss = (
            rescaled(earlier.loss, rows, self._label)
            if earlier
            else start(self._model, rows, self._label)
        )
        self._earlier_trees = set(self._model.trees)
        self._now: dict[str, Evidence] = {}
        self._all = dict(self._past)
        self._visits = dict.fromkeys(curves, 0)

    def run(self) -> Knowledge:
        features = len(self._visits)
        for _ in range(2):
            self._fit_curves(list(self._visits))
        self._loss = rescaled(self._loss, self._rows, self._label)
        for _ in range(2):
            self._fit_curves(self._by_strength(features))
        self._fit_trees(self._rows.sums_left - 2 * features)
        while self._rows.sums_left:
            self._fit_curves(self._by_strength(features))
        return Knowledge(self._model, self._all, self._loss)

    @property
    def _sampling(self) -> float:
        """The variance of a gradient between samples of people, for each unit of curvature."""
        return 1.2 * self._loss.scale / self._rows.people

    def _by_strength(self, count: int) -> list[str]:
        """Choose features for a pass, by systematic sampling, and shuffle them."""
        curves = self._model.curves
        strengths = np.array([strength(curves[name], of.shares) for name, of in self._all.items()])
        chances = _EVEN / len(strengths) + (1 - _EVEN) * strengths / max(strengths.sum(), 1e-300)
        marks = (np.arange(count) + self._random.random()) / count * chances.sum()
        names = list(self._all)
        chosen = np.searchsorted(np.cumsum(chances)[:-1], marks)
        return [names[at] for at in self._random.permutation(chosen)]

    def _fit_curves(self, names: list[str]) -> None:
        for name in names[: self._rows.sums_left]:
            self._visits[name] += 1
            new = self._rows.measure(name, self._loss)
            # Later sums count for more, since the other curves were nearer to their end.
            new = new.weighing(self._visits[name] ** 0.4)
            now = self._now[name] + new if name in self._now else new
            both, shift = now.weighing(1 / now.variance), 0.0
            if name in self._past:
                both, shift = with_past(now, self._past[name], self._sampling)
            values = self._model.curves[name]
            change = self._step(both, values, self._shapes.get(name, []), _CURVE_PRIOR)[0]
            self._model.curves[name] = values + change
            self._rows.add(name, change)
            self._now[name], self._all[name] = now.moved(change), both.moved(change)
            if name in self._past:
                self._past[name] = self._past[name].moved(change)
            if shift > _LARGE_SHIFT * self._loss.unit:
                self._drop_earlier_trees(name)
            self._progress(self._rows.sums_left)

    def _step(
        self, evidence: Evidence, values: Floats, shapes: list[Floats], belief: Floats
    ) -> tuple[Floats, Floats]:
        unit = self._loss.unit
        found, likelihood = priors.posterior(evidence, values, shapes, belief, self._sampling, unit)
        return np.clip(found - values, -_LONGEST_STEP * unit, _LONGEST_STEP * unit), likelihood

    def _drop_earlier_trees(self, shifted: str) -> None:
        """Forget what earlier cycles' trees learnt about a feature whose effect has changed."""
        stale = {tree for tree in self._earlier_trees if shifted in (s.feature for s in tree)}
        self._earlier_trees -= stale
        for tree in [tree for tree in self._model.trees if tree in stale]:
            self._rows.add(tree, -self._model.trees.pop(tree))

    def _fit_trees(self, most: int) -> None:
        trees, shares = self._model.trees, {name: of.shares for name, of in self._all.items()}
        if len(shares) < 2 or most < 1:
            return
        drawer = TreeDrawer(self._model.curves, shares, self._shapes, self._random)
        nothing, recent = np.zeros((2**DEPTH, len(self._model.intercept))), 0 * _TREE_PRIOR
        before = dict(trees)
        for made in range(most):
            if made >= _FEWEST_TREES and (gain := recent.max() - recent[0]) < _LEAST_GAIN:
                # Trees that never found anything are noise, which would pile up over the cycles.
                if made == _FEWEST_TREES and gain < LUCKY_GAIN:
                    self._model.trees = before
                    self._rows.score_with(self._model)
                break
            full = len(trees) >= _MOST_TREES
            tree = list(trees)[self._random.integers(len(trees))] if full else drawer.draw()
            evidence = self._rows.measure(tree, self._loss)
            # How large the recent trees were says how large this one probably is.
            change, likelihood = self._step(evidence, nothing, [], _TREE_PRIOR + 0.5 * recent)
            trees[tree] = trees.get(tree, nothing) + change
            self._rows.add(tree, change)
            recent = 0.9 * recent + likelihood
            drawer.record(tree, float(likelihood.max() - likelihood[0]))
            self._progress(self._rows.sums_left)
