"""Direct checks of the code by which a site noises its part of a sum. They read no real row."""

from collections.abc import Mapping, Sequence

import numpy as np

from dpops.accounting.mechanisms.sites import DistributedSkellam
from dpops.audit.canaries import large_enough
from dpops.ledger.stored_results import Check, TrainingAudit
from dpops.noise import skellam

_SIZE = 20_000


def site_checks(of_learner: Sequence[Check], mechanism: DistributedSkellam) -> list[Check]:
    """The learner's direct checks, with those of its own noise replaced by those of a site's."""
    own = [*_noise_checks(mechanism), _rounding_check(mechanism)]
    return list({check.name: check for check in [*of_learner, *own]}.values())


def with_checks_of_sites(audit: TrainingAudit, sites: Mapping[str, list[Check]]) -> TrainingAudit:
    """Keep the worst result of each check, from any site or from the coordinator."""
    found = [
        check.model_copy(update={"detail": f'at the site "{name}", {check.detail}'})
        for name, checks in sites.items()
        for check in checks
    ]
    worst: dict[str, Check] = {}
    for check in sorted([*found, *audit.direct], key=lambda c: (False, None, True).index(c.passed)):
        worst.setdefault(check.name, check)
    return audit.model_copy(update={"direct": list(worst.values())})


def _noise_checks(mechanism: DistributedSkellam) -> list[Check]:
    # From the price's own terms: the honest sites' variances must add up to what was charged.
    sensitivity = mechanism.sites_per_person * mechanism.scale
    owed = mechanism.noise_multiplier * sensitivity / mechanism.honest_sites**0.5
    first, second = (skellam.contribution(np.zeros(_SIZE), mechanism) / owed for _ in range(2))
    pairs = [(first, second), (first[::2], first[1::2])]
    fresh = large_enough([(a + sign * b) / 2**0.5 for a, b in pairs for sign in (1, -1)])
    return [
        Check(
            name="noise scale",
            passed=large_enough([first, second]),
            detail=f"a sum gets {np.sqrt(np.mean(first**2)):.3f} times the site's share of noise",
        ),
        Check(
            name="fresh noise",
            passed=fresh,
            detail=f"noise {'differs' if fresh else 'differs too little'} between sums and cells",
        ),
    ]


def _rounding_check(mechanism: DistributedSkellam) -> Check:
    """Check that a person of norm 1 moves the integers by at most the scale, in the worst case.

    Starting from many points between two integers, it takes each coordinate's largest step.
    """
    starts, step = np.linspace(0, 2 / mechanism.scale, _SIZE), _SIZE**-0.5
    before, after = (skellam.to_integers(starts + s, mechanism.scale) for s in (0, step))
    moved = float((after - before).max()) / step / mechanism.scale
    detail = f"after rounding, a person moved a sum by up to {moved:.6f} clip norms"
    return Check(name="rounding", passed=moved <= 1, detail=detail)
