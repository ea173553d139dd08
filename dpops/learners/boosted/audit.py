"""Audits boosting with its canaries, and with direct checks of its sums on dummy people."""

import math

import numpy as np

from dpops.accounting.mechanisms import Gaussian
from dpops.audit.canaries import large_enough
from dpops.learners.boosted.ensemble import Ensemble
from dpops.learners.boosted.knowledge import Knowledge
from dpops.learners.boosted.residuals import Residuals
from dpops.learners.sums import NoisedSums
from dpops.ledger.stored_results import Check, TrainingAudit
from dpops.noise.histogram import Floats, HistogramQuota

_ROUNDING = 1e-9
_NOISE_CELLS = 4_000
# A dummy person is a list of rows, each given as its cell and its label, 0 or 1.
_Person = list[tuple[int, int]]
_CELLS = 6
_OTHERS: list[list[_Person]] = [[[(0, 0)], [(1, 1), (2, 1)]], [[(0, 1)] * 4, [(3, 0)], [(1, 0)]]]
_ADDED: list[_Person] = [
    [(0, 1)],
    [(0, 1)] * 30,
    [(1, 0)] * 30,
    [(cell, 1) for cell in range(_CELLS)] * 5,
    [(2, 0), (2, 1)] * 50,
]


def audit_boosting(
    mechanism: Gaussian, sums: NoisedSums, learnt: Knowledge, replayed: Knowledge
) -> TrainingAudit:
    """Test the canaries and the code that made the sums. This reads no real row, and is free.

    Args:
        replayed: What boosting made of the same noised sums, with a dummy row for the real ones.
    """
    made = len(sums.released)
    same = learnt.to_files() == replayed.to_files()
    which = "the same" if same else "another"
    direct = [
        _sensitivity_check(learnt),
        *_noise_checks(mechanism, learnt),
        Check(
            name="sums",
            passed=made == mechanism.count,
            detail=f"{made:,} sums were made, and {mechanism.count:,} were charged",
        ),
        Check(
            name="sums alone",
            passed=same,
            detail=f"the noised sums without the rows give {which} model",
        ),
    ]
    return sums.canary_audit(mechanism).model_copy(update={"direct": direct})


def dummy_quota(count: int, noise: float = 1.0) -> HistogramQuota:
    """A quota for dummy people, which nobody pays for."""
    quota = HistogramQuota(Gaussian(noise_multiplier=1, count=count))
    quota.noise = noise
    return quota


def _released(learnt: Knowledge, people: list[_Person], size: int, noise: float) -> Floats:
    """Two sums of these people's residuals and curvatures, made as those of the real run were."""
    rows = np.array([(who, *row) for who, own in enumerate(people) for row in own]).reshape(-1, 3)
    # Interleaved, so that a person's rows are not next to each other.
    who, cells, labels = rows[np.argsort(np.arange(len(rows)) % 3, kind="stable")].T
    intercept, loss = learnt.model.intercept, learnt.loss
    if loss.task == "regression":
        labels = intercept[0] + loss.scale * (4.0 * labels - 2)
    sums = NoisedSums(dummy_quota(2, noise), who)
    residuals = Residuals({"dummy": cells}, labels.astype(np.float64), sums, 1)
    residuals.score_with(Ensemble(intercept, {"dummy": np.zeros((size, len(intercept)))}))
    for _ in range(2):
        residuals.measure("dummy", loss)
    return np.array(sums.released)


def _sensitivity_check(learnt: Knowledge) -> Check:
    """Check that adding a person moves a sum by at most 1, and alike whoever the others are."""
    before = [_released(learnt, others, _CELLS, 0)[0] for others in _OTHERS]
    moved, gap = 0.0, 0.0
    for person in _ADDED:
        first, second = (
            _released(learnt, [*others, person], _CELLS, 0)[0] - without
            for others, without in zip(_OTHERS, before, strict=True)
        )
        moved = max(moved, *(float(np.linalg.norm(change)) for change in (first, second)))
        gap = max(gap, float(np.linalg.norm(first - second)))
    detail = f"an added person moved a sum by up to {moved:.3g} clip norms"
    if gap > _ROUNDING:
        detail += ", in a way that depends on the other people"
    return Check(name="sensitivity", passed=max(moved - 1, gap) <= _ROUNDING, detail=detail)


def _noise_checks(mechanism: Gaussian, learnt: Knowledge) -> list[Check]:
    """Check that residuals and curvatures get the charged noise, each its own, in every sum."""
    charged = mechanism.noise_multiplier
    # The first cell is left out, since it holds the dummy person.
    noise = _released(learnt, _ADDED[:1], _NOISE_CELLS, charged)[:, 1:] / charged
    residuals, curvatures = np.split(noise, 2, axis=2)
    pairs = [(noise[0], noise[1]), (residuals, curvatures), (noise[:, 1::2], noise[:, :-1:2])]
    fresh = large_enough([(a + sign * b) / 2**0.5 for a, b in pairs for sign in (1, -1)])
    sizes = [math.sqrt(np.mean(part**2)) for part in (residuals, curvatures)]
    return [
        Check(
            name="noise scale",
            passed=large_enough(list(noise.T)),
            detail=f"residuals get {sizes[0]:.3f} and curvatures {sizes[1]:.3f} times the noise "
            "that was charged",
        ),
        Check(
            name="fresh noise",
            passed=fresh,
            detail=f"noise {'differs' if fresh else 'differs too little'} between sums, between "
            "cells, and between residuals and curvatures",
        ),
    ]
