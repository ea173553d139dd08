"""Checks the clipping and noise of the step that trained a model, on dummy rows only."""

import math
from itertools import combinations, islice

import numpy as np

from dpops.audit.canaries import large_enough
from dpops.learners.dp_sgd.step import Batch
from dpops.learners.dp_sgd.trainer import Trainer
from dpops.ledger.stored_results import Check
from dpops.noise.histogram import Floats

_OTHERS, _PROBES = 3, 6
# Rounding can flip a ReLU or a maximum in another row, which moves a sum by more than rounding.
_ROUNDING, _FLIP_TOLERANCE = 1.001, 0.05
_COORDINATES, _MAX_PAIRS = 1_000, 500


def sensitivity_check(trainer: Trainer) -> Check:
    """Check that adding a row moves the sum by at most the clip norm, whatever the other rows.

    Dummy rows may have small gradients, so the check is repeated with a norm that clips them all.
    """
    step, charged = trainer.step, trainer.step.clip_norm
    try:
        moved, gap = _measure_sensitivity(trainer)
        if not moved > 1e-12:
            return Check(name="sensitivity", passed=None, detail="no dummy row has a gradient")
        step.clip_norm = charged * min(moved, 1) / 1000
        moved, gap = map(max, (moved, gap), _measure_sensitivity(trainer))
    finally:
        step.clip_norm = charged
    detail = f"an added row moved the sum by up to {moved:.3g} clip norms"
    if gap > _FLIP_TOLERANCE:
        detail += ", in a way that depends on the other rows"
    return Check(
        name="sensitivity", passed=moved <= _ROUNDING and gap <= _FLIP_TOLERANCE, detail=detail
    )


def _measure_sensitivity(trainer: Trainer) -> tuple[float, float]:
    """Measure, in clip norms, the most that a row adds, and how far other rows change that."""
    step, masks = trainer.step, np.zeros(2, np.int64)

    def total(*rows: int) -> Floats:
        released = step.gradient(step.dummy(rows), 0, trainer.divisor, masks=masks)
        return released.astype(np.float64) * trainer.divisor / step.clip_norm

    backgrounds = [range(_OTHERS), range(_OTHERS, 2 * _OTHERS)]
    before = [total(*others) for others in backgrounds]
    moved, gap = 0.0, 0.0
    for row in range(2 * _OTHERS, 2 * _OTHERS + _PROBES):
        first, second = (total(*c, row) - b for c, b in zip(backgrounds, before, strict=True))
        alone, added = np.linalg.norm(total(row)), np.linalg.norm(first) - _FLIP_TOLERANCE
        moved = max(moved, float(alone), float(added))
        gap = max(gap, float(np.linalg.norm(first - second)))
    return moved, gap


def noise_checks(trainer: Trainer) -> list[Check]:
    """Check that the noise has the charged scale and is independent across steps and layers.

    Every test is one-sided: more noise than was charged harms no one's privacy.
    """
    step = trainer.step
    draws = 2 * min(150, max(20, 10_000 // step.size))
    empty = _sample_gradients(trainer, step.example_batch[:0], draws)
    full = _sample_gradients(trainer, step.dummy(range(len(step.example_batch))), draws)

    # The difference of two steps on one batch leaves their noise, and none of the gradient.
    scale = [np.hstack(empty), *empty, _between_steps(np.hstack(full))]
    ratio = math.sqrt(float(np.mean(scale[0] ** 2)))
    pairs = []
    for first, second in islice(combinations(empty, 2), _MAX_PAIRS):
        shared = min(first.shape[1], second.shape[1])
        pairs += [(first[:, :shared] + sign * second[:, :shared]) / 2**0.5 for sign in (1, -1)]
    across_steps = large_enough([_between_steps(part) for part in empty])
    across_layers = large_enough(pairs)
    return [
        Check(
            name="noise scale",
            passed=large_enough(scale),
            detail=f"an empty batch's noise is {ratio:.3f} times what was charged",
        ),
        Check(
            name="fresh noise",
            passed=across_steps and across_layers,
            detail=f"noise {_differs(across_steps)} between steps, "
            f"and {_differs(across_layers)} between layers",
        ),
    ]


def _differs(enough: bool) -> str:
    return "differs" if enough else "differs too little"


def _sample_gradients(trainer: Trainer, batch: Batch, draws: int) -> list[Floats]:
    """Sample each variable's first coordinates over several steps, in charged noise units."""
    step = trainer.step
    charged = trainer.mechanism.noise_multiplier * step.clip_norm / trainer.divisor
    starts = np.cumsum([0, *step.sizes[:-1]])
    kept = [slice(at, at + min(n, _COORDINATES)) for at, n in zip(starts, step.sizes, strict=True)]
    steps = (trainer.gradient(batch) for _ in range(draws))
    parts = [[released[part].astype(np.float64) / charged for part in kept] for released in steps]
    return [np.stack(of_variable) for of_variable in zip(*parts, strict=True)]


def _between_steps(draws: Floats) -> Floats:
    difference: Floats = (draws[::2] - draws[1::2]) / 2**0.5
    return difference
