"""What the audits cost a correct trainer on examples/readmission: time, and false alarms.

Run from the top of the checkout: python -m benchmarks.audits
It exits 1 if a figure misses its target.

One real cycle is timed, and lends its plan, its trainer and its model's scores to the simulation.
Times are CPU times, which other work on the machine moves little.
"""

import os
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from dpops.audit import measurement
from dpops.audit.membership import private_attacks
from dpops.audit.scores import ScoredPeople
from dpops.cycle.result import CycleResult
from dpops.gate.findings import judge_attacks
from dpops.learners.dp_sgd import fit_table
from dpops.learners.dp_sgd.audit import audit_training
from dpops.learners.dp_sgd.canaries import CANARIES
from dpops.learners.dp_sgd.step import Batch, Step
from dpops.learners.dp_sgd.trainer import Trainer
from dpops.ledger.budgets import HOLDOUT_SHARE
from dpops.ledger.stored_results import TrainingAudit
from dpops.noise.charged import ChargedNoise
from dpops.noise.generator import Generator
from dpops.operations.init_project import initialise
from dpops.operations.run_cycle import run_cycle
from dpops.project.policy import Policy
from dpops.project.project import Project
from examples.readmission import deliver

SIMULATED, ON_THE_REAL_STEP = 3_000, 30
BLOCKED_UNDER, MAX_ADDED = 0.001, 0.25
RANDOM = np.random.default_rng()


@dataclass(frozen=True)
class Call:
    arguments: tuple[Any, ...]
    result: Any
    seconds: float


def timed(function: Any, *arguments: Any, **options: Any) -> Call:
    started = time.process_time()
    result = function(*arguments, **options)
    return Call(arguments, result, time.process_time() - started)


def watched(stack: ExitStack, holder: Any, name: str) -> list[Call]:
    """The calls that will be made to a function, which runs as ever."""
    function, calls = getattr(holder, name), list[Call]()

    def watching(*arguments: Any, **options: Any) -> Any:
        calls.append(timed(function, *arguments, **options))
        return calls[-1].result

    stack.enter_context(patch.object(holder, name, watching))
    return calls


@dataclass(frozen=True)
class Cycle:
    """A real cycle, and the calls in it that the audits have a part in."""

    whole: Call
    loop: Call
    checks: Call
    members: Call
    held_out: Call
    attacks: Call

    @classmethod
    def run(cls, folder: Path) -> "Cycle":
        deliver.prepare(folder)
        rows = deliver.encounters(deliver.archive(folder))
        for _ in range(deliver.INSTALMENTS):
            deliver.deliver(folder, rows)
        del rows
        initialise(Project.load(folder))
        with ExitStack() as stack:
            calls = [
                watched(stack, Trainer, "train"),
                watched(stack, fit_table, "audit_training"),
                watched(stack, measurement, "score_people"),
                watched(stack, measurement, "private_attacks"),
            ]
            whole = timed(run_cycle, folder)
        result: CycleResult = whole.result
        if result.outcome != "deployed":
            sys.exit(f"The real cycle ended as {result.outcome}: {' '.join(result.reasons)}")
        return cls(whole, *(call for of_function in calls for call in of_function))


def canary_seconds(cycle: Cycle) -> float:
    """Steps with and without canaries take turns, so that a change of load slows both alike."""
    trainer, rows, person_index = cycle.loop.arguments
    batches, plain = trainer.batches(person_index), list[float]()

    def step_without_canaries() -> None:
        trainer.step.update(trainer.gradient(rows[next(batches)[:, 0]]))

    def take_turn(done: int, steps: int) -> None:
        plain.append(timed(step_without_canaries).seconds)

    both = timed(trainer.train, rows, person_index, average=False, progress=take_turn).seconds
    return both - 2 * sum(plain)


def audit_seconds(cycle: Cycle) -> dict[str, float]:
    """The scoring that quality needs anyway is repeated, and taken off."""
    predictor, _, held_out = cycle.held_out.arguments

    def score_for_quality() -> None:
        chosen = held_out.one_for_each_person()
        predictor.predict(chosen.columns, len(chosen.labels))

    scoring = cycle.members.seconds + cycle.held_out.seconds
    return {
        "Canaries in the loop": canary_seconds(cycle),
        "The trainer's audit": cycle.checks.seconds,
        "Scoring for the attacks": scoring - timed(score_for_quality).seconds,
        "The attacks": cycle.attacks.seconds,
    }


class NumPyStep:
    """A step of the real one's size and noise, in which each row has a fixed gradient."""

    def __init__(self, real: Step) -> None:
        self.size, self.sizes, self.clip_norm = real.size, real.sizes, real.clip_norm
        self.spec = real.spec
        directions = RANDOM.normal(size=(len(real.example_batch), real.size))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        self.example_batch, self._generator = (
            Batch((directions,), real.example_batch.labels),
            Generator(),
        )

    def gradient(self, batch: Batch, noise: float, divisor: float, *_: Any, **__: Any) -> Any:
        total = batch.inputs[0].sum(axis=0) + noise * self._generator.normal(self.size)
        return (total * self.clip_norm / divisor).astype(np.float32)


def simulated_training(real: Trainer) -> TrainingAudit:
    """The canaries' sums over all steps are drawn at once, from their exact distribution."""
    step: Any = NumPyStep(real.step)
    run, canaries = real.mechanism, real.new_canaries()
    spikes = canaries.included * RANDOM.binomial(run.steps, run.sampling_rate, CANARIES)
    noise = run.noise_multiplier * run.steps**0.5 * Generator().normal(CANARIES)
    canaries.scores, canaries.steps = (spikes + noise) / real.divisor, run.steps
    return audit_training(replace(real, step=step), canaries)


def real_training(cycle: Cycle) -> TrainingAudit:
    trainer, rows, person_index = cycle.loop.arguments
    return audit_training(trainer, trainer.train(rows, person_index, average=True))


def training_alarms(audit: TrainingAudit) -> list[str]:
    return [check.name for check in (*audit.canaries, *audit.direct) if not check.passed]


def attack_alarms(cycle: Cycle) -> Iterator[list[str]]:
    """For ever: deal the real people into members and held-out people again, and attack."""
    members, held_out, paid, classes, delta = cycle.attacks.arguments
    groups = members, held_out
    outputs = np.concatenate([group.predictions.outputs for group in groups])
    labels = np.concatenate([group.predictions.labels for group in groups])
    reference = np.concatenate([group.reference_score for group in groups])
    epsilon = cycle.whole.result.model.epsilon

    def group(who: Any) -> ScoredPeople:
        answers = replace(members.predictions, outputs=outputs.take(who, 0), labels=labels[who])
        return ScoredPeople(answers, reference[who])

    while True:
        held = RANDOM.random(len(labels)) < HOLDOUT_SHARE
        inside, outside = (group(np.flatnonzero(side)) for side in (~held, held))
        found = private_attacks(inside, outside, renewed(paid), classes, delta)
        finding = judge_attacks(found, Policy().max_attack_auc, epsilon, delta)
        yield [] if finding.outcome == "pass" else [f"attacks ({finding.outcome})"]


def renewed(paid: ChargedNoise) -> ChargedNoise:
    for name in ("bin_edges", "member_scores", "held_out_scores"):
        paid.histograms(name).left = sys.maxsize
    return paid


def report(name: str, figure: str, target: str, met: bool) -> bool:
    print(f"{name}: {figure}; {target}: {'met' if met else 'MISSED'}", flush=True)
    return met


def report_time(cycle: Cycle, start_up: float) -> bool:
    parts = audit_seconds(cycle)
    for name, seconds in parts.items():
        print(f"{name}, CPU seconds: {seconds:.2f}")
    audits = sum(parts.values())
    rest = cycle.whole.seconds - audits
    print(f"The rest of the cycle, CPU seconds: {rest:.2f}, after {start_up:.2f} of start-up")
    print(f"Added by the audits, with start-up left out: {audits / rest:.1%}")
    added = audits / (start_up + rest)
    target = f"at most {MAX_ADDED:.0%}"
    return report("Added by the audits", f"{added:.1%}", target, added <= MAX_ADDED)


def report_blocked(name: str, alarms: list[list[str]]) -> bool:
    blocked = sum(map(bool, alarms))
    causes = Counter(cause for of_cycle in alarms for cause in of_cycle)
    figure = f"{blocked} of {len(alarms):,}"
    figure += "".join(f", {count} by {cause}" for cause, count in causes.most_common())
    target = f"under 1 in {1 / BLOCKED_UNDER:,.0f}"
    return report(name, figure, target, blocked < BLOCKED_UNDER * len(alarms))


def main() -> None:
    # `dpops run` pays for the same imports.
    start_up = time.process_time()
    # Otherwise this run would be charged to a real ledger.
    os.environ.pop("DPOPS_LEDGER", None)
    with tempfile.TemporaryDirectory() as scratch:
        cycle = Cycle.run(Path(scratch))
    met = [report_time(cycle, start_up)]
    trainer, attacks = cycle.loop.arguments[0], attack_alarms(cycle)
    people = sum(len(group.reference_score) for group in cycle.attacks.arguments[:2])
    print(f"{people:,} people; {trainer.mechanism}; ε = {cycle.whole.result.model.epsilon:.3f}")
    real = [training_alarms(real_training(cycle)) for _ in range(ON_THE_REAL_STEP)]
    met.append(report_blocked("Runs of the real step blocked", real))
    simulated = [
        training_alarms(simulated_training(trainer)) + next(attacks) for _ in range(SIMULATED)
    ]
    met.append(report_blocked("Simulated cycles blocked", simulated))
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
