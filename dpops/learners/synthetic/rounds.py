"""Chooses, measures and fits marginals in turn, after AIM (McKenna and others, 2022).

Each round measures the marginal that the model so far gets most wrong, less the error that noise
would leave in it. The first rounds choose among the pairs that hold the label.
"""

import math
from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np

from dpops.learners.synthetic.columns import CountedColumns
from dpops.learners.synthetic.counts import PeoplesCells, count
from dpops.learners.synthetic.estimation import Estimator
from dpops.learners.synthetic.graph import Clique, GraphicalModel, model_size
from dpops.learners.synthetic.marginal import Marginal, with_new

# The most probabilities that a model may hold. Its time and memory grow with them.
_MAX_SIZE = 100_000
_MOST_FITS, _ITERATIONS, _LAST_ITERATIONS = 24, 40, 400
# The model's marginals are estimated from rows that it draws: this many over all candidates.
_COUNTED_ROWS, _FEWEST_ROWS, _MOST_ROWS, _ROWS_PER_PERSON = 30_000_000, 20_000, 100_000, 4
_LABEL_ROUNDS = 0.4
# The part of a marginal's noise that is left in a model, which shrinks and pools its measurements.
_NOISE_LEFT = 0.7


def learn_marginals(
    counted: CountedColumns,
    people: PeoplesCells,
    earlier: Sequence[Marginal],
    rounds: int,
    random: np.random.Generator,
    progress: Callable[[], None],
) -> tuple[GraphicalModel, list[Marginal]]:
    """Return the model, and the marginals that it was fitted to, with those of earlier cycles."""
    names, label = list(counted.schema.features), counted.schema.favoured
    columns = [counted.by_cell(name) for name in names]
    sizes, estimator, known = [len(c.shares) for c in columns], Estimator(columns), list(earlier)
    for column in columns:
        known = [marginal.checked_against(column) for marginal in known]
    candidates = _candidates(names, sizes, names.index(label.column) if label else None)
    with_label = [c for c in candidates if label and len(c) == 2 and names.index(label.column) in c]
    label_rounds = min(len(with_label), math.ceil(_LABEL_ROUNDS * rounds))
    rows = min(_MOST_ROWS, max(_FEWEST_ROWS, _COUNTED_ROWS // len(candidates)))
    rows = min(rows, math.ceil(_ROWS_PER_PERSON * counted.divisor))
    each = math.ceil((rounds - label_rounds) / _MOST_FITS) or 1
    fresh: list[Clique] = []

    def fit(iterations: int) -> GraphicalModel:
        # A relation that chance explains would only tell an attacker who the members are.
        real = (m for m in known if len(m.columns) == 1 or m.shows_a_relation(counted.divisor))
        return estimator.fit(list(real), iterations)

    for done in range(rounds):
        if done == 0 or (done >= label_rounds and (done - label_rounds) % each == 0):
            drawn = fit(_ITERATIONS).draw(rows, random)
            offered = with_label if done < label_rounds else candidates
            expected = [(c, count(drawn, c, sizes) * counted.divisor / rows) for c in offered]
            cells = np.array([len(counts) for _, counts in expected])
            allowances, fresh = _NOISE_LEFT * math.sqrt(2 / math.pi) * people.noise * cells, []
        # Pairs with the label form a star, whose model is small, so they always fit.
        room = math.inf if done < label_rounds else _MAX_SIZE * (done + 1) / rounds
        eligible = _eligibility(list(map(estimator.clique, known)), fresh, sizes, room)
        fresh.append(clique := people.choose(expected, allowances, eligible))
        new = Marginal.from_counts(
            [names[at] for at in clique], people.measure(clique), people.noise, counted.divisor
        )
        known = with_new(known, new)
        progress()
    return fit(_LAST_ITERATIONS), known


def _eligibility(
    known: Sequence[Clique], fresh: Sequence[Clique], sizes: Sequence[int], room: float
) -> Callable[[Clique], bool]:
    """Say whether a clique fits in the model, and has not been measured since its last fit."""
    room = max(room, model_size(known, sizes))

    def eligible(clique: Clique) -> bool:
        fits = (
            len(clique) > 1 and clique not in fresh and model_size([*known, clique], sizes) <= room
        )
        return fits or len(clique) == 1

    return eligible


def _candidates(names: Sequence[str], sizes: Sequence[int], label: int | None) -> list[Clique]:
    """Each column, each pair, and each pair with the label. A constant column is in no pair."""
    varied = [column for column, size in enumerate(sizes) if size > 1]
    pairs: list[Clique] = list(combinations(varied, 2))
    triples = [
        (*pair, label)
        for pair in pairs
        if label in varied and label not in pair and label is not None
    ]
    singles = [(column,) for column in range(len(names))]
    return [tuple(sorted(clique, key=names.__getitem__)) for clique in (*singles, *pairs, *triples)]
