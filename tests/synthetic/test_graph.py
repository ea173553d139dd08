"""The graphical model, against sums over a whole joint table."""

import numpy as np
import pytest
from scipy.special import logsumexp

from dpops.learners.synthetic.counts import count
from dpops.learners.synthetic.estimation import Estimator
from dpops.learners.synthetic.graph import GraphicalModel, Inference, model_size
from dpops.learners.synthetic.marginal import Marginal, with_new

SIZES = (2, 3, 4, 2, 3, 2)
# A cycle of four columns, a triple with its axes out of order, and a column that stands alone.
CLIQUES = [(0, 1), (1, 2), (2, 3), (3, 0), (4, 2, 0), (5,)]


@pytest.fixture(scope="module")
def solved():
    random = np.random.default_rng(0)
    potentials = [random.normal(size=[SIZES[at] for at in clique]) for clique in CLIQUES]
    cells = np.indices(SIZES)
    logs = sum(table[tuple(cells[list(of)])] for of, table in zip(CLIQUES, potentials, strict=True))
    return (
        logsumexp(logs),
        np.exp(logs - logsumexp(logs)),
        Inference(CLIQUES, SIZES).run(potentials),
    )


def test_inference_is_exact(solved):
    log_total, joint, (found_total, marginals, model) = solved
    assert found_total == pytest.approx(log_total)
    for clique, marginal in zip(CLIQUES, marginals, strict=True):
        assert marginal == pytest.approx(np.einsum(joint, range(6), clique))
    stored = GraphicalModel.from_json(model.to_json())
    every = np.indices(SIZES).reshape(6, -1)
    assert np.exp(stored.log_density(every)) == pytest.approx(joint.ravel(), abs=1e-8)


def test_drawn_rows_follow_the_model_also_where_no_clique_joins_the_columns(solved):
    _, joint, (_, _, model) = solved
    drawn = model.draw(200_000, np.random.default_rng(0))
    assert np.abs(count(drawn, range(6), SIZES) / 200_000 - joint.ravel()).sum() < 0.03


def test_a_cycle_of_cliques_is_larger_than_a_chain():
    assert model_size([(0, 1), (1, 2), (2, 3)], [10] * 4) == 3 * 100 + 10
    assert model_size([(0, 1), (1, 2), (2, 3), (3, 0)], [10] * 4) == 2 * 1000 + 100 + 10


@pytest.mark.parametrize(("noise", "expected"), [(1e-5, [0.4, 0.1]), (1e3, [0.25, 0.25])])
def test_a_fit_follows_a_sure_marginal_and_ignores_one_that_is_all_noise(noise, expected):
    columns = [Marginal((name,), np.full(2, 0.5), np.full(2, 1e-10)) for name in "ab"]
    pair = Marginal(("a", "b"), np.array([[0.4, 0.1], [0.1, 0.4]]), np.full((2, 2), noise**2))
    model = Estimator(columns).fit([pair], 200)
    assert np.exp(model.log_density(np.array([[0, 0], [0, 1]]))) == pytest.approx(
        expected, abs=2e-3
    )


def test_marginals_that_agree_are_averaged_and_one_that_the_data_has_left_is_forgotten():
    def measured(*shares):
        return Marginal(("a",), np.array(shares), np.full(2, 1e-4))

    (both,) = with_new([measured(0.5, 0.5)], measured(0.51, 0.49))
    assert [*both.shares, *both.variance] == pytest.approx([0.505, 0.495, 5e-5, 5e-5])
    (moved,) = with_new([measured(0.5, 0.5)], measured(0.8, 0.2))
    assert moved.shares == pytest.approx([0.8, 0.2], abs=1e-3)
