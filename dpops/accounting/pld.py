"""Computes ε with dp-accounting's privacy loss distribution (PLD) accountant.

That can take minutes and gigabytes. Histories that would need much memory are skipped, and the
others run in a subprocess with a timeout.
"""

import json
import math
import subprocess
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from importlib.util import find_spec

from dpops.accounting.mechanisms import DpSgd, Gaussian, Laplace, Mechanism, from_json, to_json
from dpops.accounting.mechanisms.guarantees import ApproxDp, GaussianDp, PureDp, Zcdp
from dpops.accounting.mechanisms.local_dp import RandomizedResponse
from dpops.accounting.mechanisms.searches import Selection
from dpops.accounting.mechanisms.sites import DistributedSkellam
from dpops.accounting.reduction import reduced

MAX_SECONDS = 20
_MIN_NOISE, _MAX_EPSILON = 0.4, 100
# Each convolution drops tails of 1e-15, and its rounding errors are of that size too.
_MIN_DELTA = 1e-12


class LeftOut(Exception):
    """The PLD accountant was skipped or failed. The message gives the reason."""


def epsilons(
    blocks: Mapping[str, Sequence[Mechanism]], delta: float, renyi_epsilon: float
) -> dict[str, float]:
    """Return each block's ε at `delta`, or raise `LeftOut`.

    `renyi_epsilon` is the largest ε by Rényi accounting. It is used to skip histories that are too
    expensive to compute.
    """
    parts = [part for block in blocks.values() for one in block for part in reduced(one)]
    if not parts:
        return dict.fromkeys(blocks, 0.0)
    if math.isinf(renyi_epsilon):
        raise LeftOut("Approximate-DP releases have taken all of δ.")
    if any(isinstance(part, Zcdp | Selection) for part in parts):
        raise LeftOut("A zCDP guarantee does not give a privacy loss distribution.")
    if any(isinstance(part, DistributedSkellam) for part in parts):
        raise LeftOut("dp-accounting has no privacy loss distribution for Skellam noise.")
    noises = [p.noise_multiplier for p in parts if isinstance(p, DpSgd | Gaussian | Laplace)]
    noises += [1 / part.mu for part in parts if isinstance(part, GaussianDp)]
    if find_spec("dp_accounting") is None:
        raise LeftOut("It needs dpops[accounting].")
    if min(noises, default=_MIN_NOISE) < _MIN_NOISE or renyi_epsilon > _MAX_EPSILON:
        raise LeftOut(
            f"With a noise multiplier below {_MIN_NOISE} or an ε above {_MAX_EPSILON}, "
            "it can take minutes and gigabytes."
        )
    if delta < _MIN_DELTA:
        raise LeftOut(f"Its arithmetic is too coarse for a δ below {_MIN_DELTA:g}.")
    job = {name: [to_json(mechanism) for mechanism in block] for name, block in blocks.items()}
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", __name__, repr(delta)],
            input=json.dumps(job).encode(),
            capture_output=True,
            timeout=MAX_SECONDS,
            check=True,
        )
    except subprocess.TimeoutExpired:
        raise LeftOut(f"It did not finish in {MAX_SECONDS} seconds.") from None
    except subprocess.CalledProcessError:
        raise LeftOut("dp-accounting could not compute it.") from None
    return dict(json.loads(done.stdout))


def _epsilon(mechanisms: Sequence[Mechanism], delta: float) -> float:
    from dp_accounting.pld import common
    from dp_accounting.pld import privacy_loss_distribution as losses

    grid = {"value_discretization_interval": 1e-4}
    total = losses.identity(**grid)
    # Gaussians compose exactly into one, which saves a convolution for each.
    precision = 0.0
    for part, times in Counter(part for one in mechanisms for part in reduced(one)).items():
        match part:
            case Gaussian(noise_multiplier=noise, count=repeats):
                precision += times * repeats / noise**2
                continue
            case GaussianDp(mu=mu, count=repeats):
                precision += times * repeats * mu**2
                continue
            case DpSgd(sampling_rate=rate, noise_multiplier=noise, steps=repeats):
                each = losses.from_gaussian_mechanism(noise, sampling_prob=rate, **grid)
            case Laplace(noise_multiplier=noise, count=repeats):
                each = losses.from_laplace_mechanism(noise, **grid)
            case PureDp(epsilon=epsilon, count=repeats) | ApproxDp(epsilon=epsilon, count=repeats):
                stated = common.DifferentialPrivacyParameters(epsilon, getattr(part, "delta", 0))
                each = losses.from_privacy_parameters(stated, **grid)
            case RandomizedResponse(noise_probability=noise, choices=choices, count=repeats):
                if noise == 1:
                    continue
                each = losses.from_randomized_response(noise, choices, **grid)
            case _:
                raise LeftOut(f"{part} has no privacy loss distribution.")
        total = total.compose(each.self_compose(times * repeats))
    if precision:
        total = total.compose(losses.from_gaussian_mechanism(precision**-0.5, **grid))
    return float(total.get_epsilon_for_delta(delta))


if __name__ == "__main__":
    given = {name: list(map(from_json, block)) for name, block in json.load(sys.stdin).items()}
    json.dump({name: _epsilon(given[name], float(sys.argv[1])) for name in given}, sys.stdout)
