"""ε by dp-accounting's privacy loss distributions.

That can take minutes and gigabytes. Histories that would need much memory are left out
beforehand, and the others run in a process that is stopped in time.
"""

import json
import subprocess
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from importlib.util import find_spec

from dpops.accounting.mechanisms import DpSgd, Gaussian, Laplace, Mechanism, from_json, to_json

MOST_SECONDS = 20
_LEAST_NOISE, _MOST_EPSILON = 0.4, 100
# Each convolution drops tails of 1e-15, and its rounding errors are of that size too.
_LEAST_DELTA = 1e-12


class LeftOut(Exception):
    """The message gives the reason."""


def epsilons(
    blocks: Mapping[str, Sequence[Mechanism]], delta: float, renyi_epsilon: float
) -> dict[str, float]:
    every = [mechanism for block in blocks.values() for mechanism in block]
    noises = [m.noise_multiplier for m in every if isinstance(m, DpSgd | Gaussian | Laplace)]
    if len(noises) < len(every):
        raise LeftOut("It covers only DP-SGD and Gaussian and Laplace noise.")
    if not noises:
        return dict.fromkeys(blocks, 0.0)
    if find_spec("dp_accounting") is None:
        raise LeftOut("It needs dpops[accounting].")
    if min(noises) < _LEAST_NOISE or renyi_epsilon > _MOST_EPSILON:
        raise LeftOut(
            f"With a noise multiplier below {_LEAST_NOISE} or an ε above {_MOST_EPSILON}, "
            "it can take minutes and gigabytes."
        )
    if delta < _LEAST_DELTA:
        raise LeftOut(f"Its arithmetic is too coarse for a δ below {_LEAST_DELTA:g}.")
    job = {name: [to_json(mechanism) for mechanism in block] for name, block in blocks.items()}
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", __name__, repr(delta)],
            input=json.dumps(job).encode(),
            capture_output=True,
            timeout=MOST_SECONDS,
            check=True,
        )
    except subprocess.TimeoutExpired:
        raise LeftOut(f"It did not finish in {MOST_SECONDS} seconds.") from None
    except subprocess.CalledProcessError:
        raise LeftOut("dp-accounting could not compute it.") from None
    return dict(json.loads(done.stdout))


def _epsilon(mechanisms: Sequence[Mechanism], delta: float) -> float:
    import dp_accounting

    accountant = dp_accounting.pld.PLDAccountant(value_discretization_interval=1e-4)
    # Gaussians compose exactly into one, which saves a convolution for each.
    if precision := sum(
        m.count / m.noise_multiplier**2 for m in mechanisms if isinstance(m, Gaussian)
    ):
        accountant.compose(dp_accounting.GaussianDpEvent(precision**-0.5))
    for mechanism, times in Counter(mechanisms).items():
        match mechanism:
            case DpSgd(sampling_rate=rate, noise_multiplier=noise, steps=repeats):
                step = dp_accounting.GaussianDpEvent(noise)
                event = dp_accounting.PoissonSampledDpEvent(rate, step)
            case Gaussian():
                continue
            case Laplace(noise_multiplier=noise, count=repeats):
                event = dp_accounting.LaplaceDpEvent(noise)
        accountant.compose(event, times * repeats)
    return float(accountant.get_epsilon(delta))


if __name__ == "__main__":
    given = {name: list(map(from_json, block)) for name, block in json.load(sys.stdin).items()}
    json.dump({name: _epsilon(given[name], float(sys.argv[1])) for name in given}, sys.stdout)
