"""A check that a trainer's batches are Poisson samples of people, on a dummy population."""

import math
from collections.abc import Iterator
from itertools import chain, islice, repeat

import numpy as np
from scipy.stats import binom

from dpops.audit import false_alarm_rates
from dpops.learners.dp_sgd.trainer import Trainer
from dpops.ledger.stored_results import Check
from dpops.noise.sampler import Indices

_STEPS, _SEVERAL_ROWS = 500, 5


def sampler_check(trainer: Trainer) -> Check:
    """Sample a dummy population with the trainer, and test that the batches are Poisson samples.

    Half of the dummy people have several rows, which must not raise their sampling rate.
    """
    rate = trainer.mechanism.sampling_rate
    people = 2 * min(50_000, max(500, math.ceil(50 / rate)))
    has_several = np.arange(people) % 2 == 1
    person_index = np.repeat(np.arange(people), np.where(has_several, _SEVERAL_ROWS, 1))
    runs = map(trainer.batches, repeat(person_index, _STEPS))
    sampled_people = [person_index[rows] for rows in islice(chain.from_iterable(runs), _STEPS)]
    faults = list(_faults([batch[:, 0] for batch in sampled_people], has_several, rate))
    if any((batch != batch[:, :1]).any() for batch in sampled_people):
        faults.append("rows of several people are clipped as one")
    detail = "; ".join(faults) or f"batches are Poisson samples of people at rate {rate:g}"
    return Check(name="sampler", passed=not faults, detail=detail)


def _faults(batches: list[Indices], has_several: Indices, rate: float) -> Iterator[str]:
    steps, people = len(batches), len(has_several)
    times_sampled = np.bincount(np.concatenate(batches), minlength=people)
    if any(len(np.unique(batch)) < len(batch) for batch in batches):
        yield "a person is in one batch twice"
    for name, several in (("one row", False), ("several rows", True)):
        group = times_sampled[has_several == several]
        if not _plausible(group.sum(), len(group) * steps, rate):
            yield f"people with {name} are sampled at rate {group.mean() / steps:.3g}"
    if not _spread_is_binomial(np.array([len(batch) for batch in batches]), people, rate):
        yield "batch sizes do not vary as they should"
    if not _spread_is_binomial(times_sampled, steps, rate):
        yield "how often people are sampled does not vary as it should, as with shuffling"


def _plausible(count: int, trials: int, chance: float) -> bool:
    tails = binom.cdf(count, trials, chance), binom.sf(count - 1, trials, chance)
    return bool(min(tails) > false_alarm_rates.EXACT_CHECK)


def _spread_is_binomial(counts: Indices, trials: int, rate: float) -> bool:
    """Whether as many counts lie beyond the binomial's quartiles as should, on both sides."""
    low, high = binom.ppf([0.25, 0.75], trials, rate)
    below = _plausible(int((counts < low).sum()), len(counts), binom.cdf(low - 1, trials, rate))
    above = _plausible(int((counts > high).sum()), len(counts), binom.sf(high, trials, rate))
    return below and above
