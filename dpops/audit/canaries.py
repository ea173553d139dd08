"""Tests the canary scores of a real training run against the mechanism that was charged."""

import math

import numpy as np
from scipy.special import chdtr, chdtrc, ndtri
from scipy.stats import binom

from dpops.accounting.curve import Curve
from dpops.accounting.mechanisms import DpSgd
from dpops.accounting.rounding import epsilon
from dpops.audit import false_alarm_rates, one_run
from dpops.ledger.stored_results import CanaryTest, Check
from dpops.noise.histogram import Floats
from dpops.noise.sampler import Indices

CANARIES = 20_000
# As a multiple of the clip norm, so that a canary stands out unless it is clipped.
SPIKE = 10.0
_GUESSES = 1_000
# The test's p-value cannot fall much below canaries × δ / guesses, so at a budget's usual δ it
# could never be significant. A Rényi curve gives an ε at every δ, so a smaller δ is tested.
_DELTA = 1e-9


def one_run_test(scores: Floats, included: Indices, charged: Curve) -> tuple[CanaryTest, Check]:
    """Compute a lower bound on ε from canary scores, and check it against the charged ε.

    The test guesses that the highest scores belong to included canaries and the lowest to absent
    ones. The bound follows from the number of right guesses.
    """
    ranked, half = included[np.argsort(scores)], _GUESSES // 2
    right = int(ranked[-half:].sum() + half - ranked[:half].sum())

    def bound(right: int) -> float:
        return one_run.lower_bound(
            len(scores), _GUESSES, right, _DELTA, false_alarm_rates.ONE_RUN_TEST
        )

    test = CanaryTest(
        canaries=len(scores),
        guesses=_GUESSES,
        right=right,
        delta=_DELTA,
        epsilon_lower_bound=bound(right),
        epsilon_charged=charged.epsilon(_DELTA),
        most_refutable=bound(_GUESSES),
    )
    passed = test.epsilon_lower_bound <= test.epsilon_charged
    detail = (
        f"the measured lower bound, ε = {test.epsilon_lower_bound:.2f}, is "
        f"{'below' if passed else 'above'} the charged ε = {epsilon(test.epsilon_charged)} (both "
        f"at δ = {_DELTA:g}). This test cannot detect a leak beyond ε = {test.most_refutable:.2f}"
    )
    return test, Check(name="one-run test", passed=passed, detail=detail)


def score_checks(scores: Floats, included: Indices, mechanism: DpSgd) -> list[Check]:
    """Compare scores, in clip norms, with their exact distribution under the mechanism.

    An absent canary's score is the sum of the steps' noise. An included canary adds one clip norm
    in each step that samples it, which is a binomial number of steps. Unlike the one-run test, this
    can detect a fault however large ε is.
    """
    steps, level = mechanism.steps, false_alarm_rates.EXACT_CHECK
    spread = mechanism.noise_multiplier * math.sqrt(steps)
    absent, present = scores[included == 0] / spread, scores[included == 1]

    squares = float(absent @ absent)
    noise_fits = min(chdtr(len(absent), squares), chdtrc(len(absent), squares)) > level
    ratio = math.sqrt(squares / len(absent))

    trials, rate = len(present) * steps, mechanism.sampling_rate
    times_sampled = binom.isf(level, trials, rate) * (1 + 1e-4)
    most = times_sampled - ndtri(level) * spread * math.sqrt(len(present))
    return [
        Check(
            name="noise in the run",
            passed=bool(noise_fits),
            detail=f"absent canaries' noise is {ratio:.3f} times what was charged",
        ),
        Check(
            name="signal in the run",
            passed=bool(present.sum() <= most),
            detail=f"an included canary added {present.mean():.3g} clip norms, "
            f"where {steps * rate:.3g} are expected",
        ),
    ]


def large_enough(samples: list[Floats]) -> bool:
    """Whether each could be independent standard normal values, by the sum of their squares."""
    chances = (chdtr(sample.size, np.sum(sample**2)) for sample in samples)
    return all(chance > false_alarm_rates.EXACT_CHECK / len(samples) for chance in chances)
