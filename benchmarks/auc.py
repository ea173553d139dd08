"""Bias, error and coverage of the reported AUC, by simulating its measurement on fixed scores.

    DPOPS_DATA=folder python -m benchmarks.auc [draws]

Each draw samples held-out people, with replacement, from a population of scores whose AUC is known,
and measures them with the noise that `dpops plan` gives at ε = 1, δ = 1e-6 to a cycle that also
pays for a comparison.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks.scores import (
    CYCLES,
    RANDOM,
    Scores,
    made_up_scores,
    noise_of,
    planned,
    real_scores,
    seed_the_noise,
)
from dpops.audit.precision import RARER_LABEL, precision
from dpops.ledger.budgets import HOLDOUT_SHARE
from dpops.ledger.charges import Entry
from dpops.measure.quality import quality

HELD_OUT = (300, 1200, 30_000)
MAX_BIAS, ENOUGH_OF_RARER, MIN_COVERAGE = 0.01, 1000, 0.93
# Held-out people and cycles, then the errors to match: those of a binormal fit to eight bins.
SETTINGS = ((1200, 4), (4800, 4), (11_000, 12))
AIMS = {0.37: (0.029, 0.010, 0.008), 0.22: (0.057, 0.015, 0.011), 0.07: (0.194, 0.115, 0.029)}


@dataclass(frozen=True)
class Result:
    bias: float
    error: float
    coverage: float
    half_width: float


def simulate(population: Scores, people: int, plan: Sequence[Entry], draws: int) -> Result:
    found = []
    for _ in range(draws):
        held_out = population.predictions(RANDOM.integers(len(population.labels), size=people))
        quotas = map(noise_of(plan).histograms, ("bin_edges", "quality"))
        auc = quality(held_out, *quotas)[0]["auc"]
        found.append((auc.value, auc.low, auc.high))
    errors, low, high = (np.array(found) - population.auc).T
    covered = np.mean((low <= 0) & (high >= 0))
    return Result(errors.mean(), np.sqrt(np.mean(errors**2)), covered, np.median(high - low) / 2)


def report_range(population: Scores, plans: dict[int, Sequence[Entry]], draws: int) -> bool:
    """Print the worst bias and coverage over all sizes and plans, and say if both meet the aim."""
    rarer = min(population.labels.mean(), 1 - population.labels.mean())
    enough = round(ENOUGH_OF_RARER / rarer)
    results = {
        (people, cycles): simulate(population, people, plan, draws)
        for people in (*HELD_OUT, enough)
        for cycles, plan in plans.items()
    }
    bias = max((r.bias for (people, _), r in results.items() if people >= enough), key=abs)
    worst = min(results, key=lambda setting: results[setting].coverage)
    coverage, auc = results[worst].coverage, population.auc
    print(
        f"| {population.name} | {auc:.3f} | {bias:+.3f} | {coverage:.1%} at {worst} "
        f"| ±{results[enough, 4].half_width:.3f} |",
        flush=True,
    )
    return abs(bias) <= MAX_BIAS and coverage >= MIN_COVERAGE


def main() -> int:
    draws = int(sys.argv[1]) if len(sys.argv) > 1 else 250
    seed_the_noise()
    plans, met = {cycles: planned(cycles, compared=True) for cycles in CYCLES}, []
    real = list(real_scores())
    print(f"| Positives | Errors on the real scores (aim) at people and cycles {SETTINGS} |")
    for share, aims in AIMS.items():
        resampled, cells = [population.with_positives(share) for population in real], []
        for (people, cycles), aim in zip(SETTINGS, aims, strict=True):
            errors = [simulate(each, people, plans[cycles], draws).error for each in resampled]
            cells.append(f"{min(errors):.4f} to {max(errors):.4f} ({aim})")
            met.append(round(max(errors), 3) <= aim)
            if share == 0.37:
                hotel = (e for e, p in zip(errors, real, strict=True) if "Hotel" in p.name)
                cells[-1] += f", hotel at most {max(hotel):.4f}"
        print(f"| {share:.0%} | {' | '.join(cells)} |", flush=True)
    print("| Held out | Cycles | Forecast | Half-widths on the real scores |")
    for people, cycles in SETTINGS:
        ahead = precision("binary", plans[cycles], round(people / HOLDOUT_SHARE)).quality
        rare = (population.with_positives(RARER_LABEL) for population in real)
        widths = [simulate(each, people, plans[cycles], 25).half_width for each in rare]
        print(f"| {people} | {cycles} | {ahead:.3f} | {min(widths):.3f} to {max(widths):.3f} |")
    print("| Scores | AUC | Worst bias | Lowest coverage | Interval at 1,000 rarer, 4 cycles |")
    met += [report_range(population, plans, draws) for population in (*real, *made_up_scores())]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
