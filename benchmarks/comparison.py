"""How often `max_quality_drop` blocks, and how well the intervals of the held-out figures cover.

    DPOPS_DATA=folder python -m benchmarks.comparison [draws]

Each draw samples held-out people, with replacement, and measures them as a cycle at ε = 1 would.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from benchmarks.scores import CYCLES, RANDOM, Scores, noise_of, planned, real_scores, seed_the_noise
from benchmarks.tables import TABLES
from dpops.audit.precision import precision
from dpops.ledger.budgets import HOLDOUT_SHARE
from dpops.ledger.charges import Entry
from dpops.measure import thresholds
from dpops.measure.bins import histograms_by_part
from dpops.measure.comparison import compare_aucs
from dpops.measure.predictions import log_odds
from dpops.measure.quality import measure_roc
from dpops.measure.ranks import Ranking
from dpops.noise.histogram import Floats

LIMIT, DROP, RARER = 0.02, 0.05, 3500
MIN_BLOCKED, MAX_FALSE_BLOCKS, MIN_COVERAGE = 0.95, 0.01, 0.93
SIZES = (1200, 5000, 50_000)


def degraded(model: Scores, auc: float) -> Scores:
    """Add independent noise to the log-odds, until the AUC has fallen to this."""
    noise = RANDOM.normal(size=len(model.labels))

    def noised(spread: float) -> Scores:
        return replace(
            model, scores=expit((log_odds(model.scores) + spread * noise) / (1 + spread))
        )

    return noised(brentq(lambda spread: noised(spread).auc - auc, 0, 1000, xtol=1e-3))


def pairs(real: Sequence[Scores]) -> Iterator[tuple[str, Scores, Scores]]:
    """Yield a name, a candidate and a serving model, from two learners that saw the same table."""
    for logistic, trees in zip(real[::2], real[1::2], strict=True):
        level = min(logistic.auc, trees.auc) - 0.01
        serving = degraded(trees, level)
        yield "worse", degraded(logistic, level - DROP), serving
        yield "equal", degraded(logistic, level), serving
        yield "far worse", degraded(logistic, 0.53), serving
        yield "far better", trees, degraded(logistic, 0.53)
        yield "tied", replace(logistic, scores=expit(log_odds(logistic.scores).round())), serving


def differences(
    candidate: Scores, serving: Scores, people: int, plan: Sequence[Entry], draws: int
) -> Floats:
    """Return rows of the estimates, and of the low and high ends of their intervals."""
    found = []
    for _ in range(draws):
        who, noise = RANDOM.integers(len(serving.labels), size=people), noise_of(plan)
        own, other, ranks = candidate.predictions(who), serving.predictions(who), "bin_edges"
        own_fit = measure_roc(own, *map(noise.histograms, (ranks, "quality")))
        other_fit = measure_roc(other, *map(noise.histograms, (ranks, "serving_quality")))
        one = compare_aucs(own, other, (own_fit, other_fit), noise.histograms("comparison"))
        found.append((one.value, one.low, one.high))
    return np.array(found).T


def threshold_coverage(model: Scores, people: int, plan: Sequence[Entry], draws: int) -> float:
    """Return the lowest coverage among the share flagged, precision, recall and calibration."""
    covered: list[list[bool]] = [[], [], [], []]
    for _ in range(draws):
        scored = model.predictions(RANDOM.integers(len(model.labels), size=people))
        ranks, quota = map(noise_of(plan).histograms, ("bin_edges", "held_out_scores"))
        cuts = thresholds.choose_thresholds(
            ranking := Ranking.measure(scored.log_odds, ranks), quota.noise
        )
        counts = histograms_by_part(scored.log_odds, scored.classes, quota, [logit(cuts)] * 2)
        for cut in thresholds.at_thresholds(cuts, *counts):
            if (above := model.scores > cut.score).any():
                truths = above.mean(), model.labels[above].mean(), above[model.labels == 1].mean()
                for at, found in enumerate((cut.flagged, cut.precision, cut.recall)):
                    covered[at].append(found.low <= truths[at] <= found.high)
        for band in thresholds.calibration_curve(cuts, *counts, ranking):
            if (
                inside := (model.scores > band.score.low) & (model.scores <= band.score.high)
            ).any():
                covered[3].append(
                    band.positives.low <= model.labels[inside].mean() <= band.positives.high
                )
    return min(float(np.mean(of_figure)) for of_figure in covered)


def main() -> int:
    draws = int(sys.argv[1]) if len(sys.argv) > 1 else 250
    seed_the_noise()
    plans, real, met = {n: planned(n, compared=True) for n in CYCLES}, list(real_scores()), []
    covered = defaultdict(list)
    print("| Scores | Candidate | Difference | Bias | Error | Blocked | Forecast drop |")
    for kind, candidate, serving in pairs(real):
        truth, rate = candidate.auc - serving.auc, serving.labels.mean()
        for size, cycles in product(SIZES, CYCLES):
            _, low, high = differences(
                candidate, serving, size, plans[cycles], draws // len(TABLES)
            )
            covered[kind, size, cycles] += list((low <= truth) & (truth <= high))
        if kind not in ("worse", "equal"):
            continue
        people = round(RARER / rate)
        values, _, high = differences(candidate, serving, people, plans[4], draws)
        blocked = np.mean(-high > LIMIT)
        ahead = precision("binary", plans[4], round(people / HOLDOUT_SHARE), rate).visible_drop
        print(
            f"| {candidate.name} | {kind} | {truth:+.3f} | {values.mean() - truth:+.4f} | "
            f"{values.std():.4f} | {blocked:.1%} | {ahead:.3f} |",
            flush=True,
        )
        met.append(blocked >= MIN_BLOCKED if kind == "worse" else blocked < MAX_FALSE_BLOCKS)
    print("| Candidate, people and cycles | Coverage over all four tables |")
    for setting, hits in covered.items():
        print(f"| {setting} | {np.mean(hits):.1%} |")
        met.append(np.mean(hits) >= MIN_COVERAGE)
    print("| Scores | Lowest coverage of thresholds and calibration |")
    for model in real[::2]:
        lowest = min(
            threshold_coverage(model, n, plan, draws // 2) for n in SIZES for plan in plans.values()
        )
        print(f"| {model.name} | {lowest:.1%} |", flush=True)
        met.append(lowest >= MIN_COVERAGE)
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
