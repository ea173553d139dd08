"""Direct checks of PATE. They read no real row, and are free."""

import math

import numpy as np

from dpops.accounting.mechanisms.training import Pate
from dpops.audit.canaries import large_enough
from dpops.data.population import Rows
from dpops.learners.pate import teachers as teaching
from dpops.ledger.stored_results import Check, TrainingAudit
from dpops.noise import votes
from dpops.noise.histogram import Floats

_QUERIES, _CLASSES = 4, 3
# What a faulty teacher could send: no vote, classes, other numbers, and several votes for a query.
_BALLOTS = [
    np.empty(0),
    *(np.full(_QUERIES, vote) for vote in (0, 1, 2, -1, 0.5, 9, np.nan)),
    np.zeros(2 * _QUERIES),
    np.zeros((_QUERIES, 2)),
]


def audit_votes(
    mechanism: Pate, spare: Floats, answered: int, teachers: int, *, share_memory: bool
) -> TrainingAudit:
    """Check all that the price of PATE relies on.

    Args:
        spare: The noise that counts with no votes got in the real run.
        answered: How many queries were answered.
    """
    noise = spare / mechanism.noise_sd
    fresh = large_enough([(noise[::2] + sign * noise[1::2]) / 2**0.5 for sign in (1, -1)])
    return TrainingAudit(
        direct=[
            _partition_check(teachers),
            _one_vote_check(),
            Check(
                name="teachers apart",
                passed=not share_memory,
                detail=f"a teacher {'can' if share_memory else 'cannot'} see what another left",
            ),
            Check(
                name="noise in the run",
                passed=large_enough([noise]) and fresh,
                detail=f"the votes' noise is {math.sqrt(np.mean(noise**2)):.3f} times what was "
                f"charged, and {'differs' if fresh else 'differs too little'} between counts",
            ),
            Check(
                name="queries",
                passed=answered <= mechanism.queries,
                detail=f"{answered:,} queries were answered, and {mechanism.queries:,} charged",
            ),
        ]
    )


def _partition_check(teachers: int) -> Check:
    """Check that removing a dummy person, who has several rows, changes one teacher's rows."""
    everyone = np.tile(np.arange(3 * teachers), 3) * 7

    def parts(people: np.typing.NDArray[np.int64]) -> list[list[int]]:
        rows = Rows({}, np.zeros(len(people), np.float32), people, np.zeros(len(people), np.int32))
        return [sorted(people[part].tolist()) for part in teaching.partition(rows, teachers)]

    before = parts(everyone)
    changed = max(
        sum(old != new for old, new in zip(before, parts(everyone[everyone != gone]), strict=True))
        for gone in everyone[[0, 1, teachers, -1]]
    )
    detail = f"removing a person changed the rows of up to {changed:,} teachers"
    return Check(name="partition", passed=changed <= 1, detail=detail)


def _one_vote_check() -> Check:
    """Check that whatever one teacher sends moves a query's counts as one changed vote does."""
    others = [np.zeros(_QUERIES), np.ones(_QUERIES)]
    counts = np.array([votes.tally([*others, own], _QUERIES, _CLASSES) for own in _BALLOTS])
    moved = float(np.linalg.norm(counts[:, None] - counts, axis=-1).max())
    detail = f"one teacher moved a query's counts by up to {moved:.3g}, and √2 was charged for"
    return Check(name="one vote", passed=moved <= 2**0.5 + 1e-9, detail=detail)
