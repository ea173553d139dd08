"""Real cycles of drafted projects: calibration, and what the probe makes of bad deliveries.

    DPOPS_DATA=folder python -m benchmarks.unattended

For each public table and number of cycles, it drafts a project at ε = 1, deploys a model, offers
the bad deliveries, runs up to two more cycles, and asks whether the rest still fit.
"""

import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.drafts import drafted
from benchmarks.scores import CYCLES
from benchmarks.tables import TABLES, PublicTable, Row, write
from dpops.cycle.context import StageContext
from dpops.cycle.inputs import check_inputs
from dpops.cycle.runner import run_stages
from dpops.cycle.warm_start import find_warm_start
from dpops.measure.probe import refusals
from dpops.noise.charged import ChargedNoise
from dpops.operations.plan_report import forecast
from dpops.operations.predict import predict
from dpops.project.project import Project

MAX_CALIBRATION_ERROR, MAX_FALSE_REFUSALS, DRAWS = 0.1, 0.001, 1000
MAX_CYCLES = 3


def bad_deliveries(table: PublicTable, rows: list[Row]) -> Iterator[tuple[str, list[Row]]]:
    positives = [row for row in rows if row[table.label] == table.positive]
    negatives = [row for row in rows if row[table.label] != table.positive]
    number = table.numbers.split()[0]
    yield "blank", [row | dict.fromkeys(table.features, "") for row in rows]
    yield "five rows", positives[:2] + negatives[:3]
    yield "two positives", positives[:2] + negatives
    yield "unit too small", [row | {number: str(1000 * float(row[number]))} for row in rows]
    if table.person:
        yield "constant id", [row | {table.person: "1"} for row in rows]
    else:
        yield "unit too large", [row | {number: str(float(row[number]) / 1000)} for row in rows]


def false_refusals(project: Project, rows: list[Row]) -> tuple[int, float]:
    """Probe a random part of the rows, of twice the least size, with fresh noise many times."""
    ahead, random = forecast(project), np.random.default_rng(0)
    write(project.place("data.csv"), rows)
    context = StageContext(project)
    with context.database.read() as session:
        schema = find_warm_start(session, project).schema
    probe = check_inputs(context, schema, probing=True).probe
    assert probe
    rarer = np.bincount(probe.bins.people)[:2].min() / len(probe.bins.rows)
    size = round(2 * max(ahead.fewest_people, ahead.fewest_rarer / rarer))
    refused = 0
    for _ in range(DRAWS):
        noise = ChargedNoise({entry.name: entry.mechanism for entry in ahead.plan.probe})
        some = random.integers(len(probe.bins.rows), size=size)
        counts = probe.bins.counted(noise, some)
        refused += bool(refusals(counts, schema, ahead.fewest_people, probe.people_before))
    return size, refused / DRAWS


def run_table(table: PublicTable, folder: Path, cycles: int) -> bool:
    given, unseen = table.given_and_unseen()
    write(folder / "data.csv", given)
    project, ratios, outcomes = drafted(table, folder, cycles), [], {}
    # The rate of a fifth of the rows differs from the table's by up to a tenth, by chance alone.
    everyone = write(folder / "everyone.csv", given + unseen)
    rate = np.mean([row[table.label] == table.positive for row in given + unseen])
    for cycle in range(min(cycles, MAX_CYCLES)):
        # With one cycle no model is in service yet, so no unit can be known to be wrong.
        if cycle == min(1, cycles - 1):
            size, false = false_refusals(project, given)
            for name, rows in bad_deliveries(table, given):
                if cycle or "unit" not in name:
                    write(folder / "data.csv", rows)
                    ran = run_stages(StageContext(project))
                    outcomes[name] = ran.outcome == "blocked" and "probe" in ran.reasons[0]
            write(folder / "data.csv", given)
        context = StageContext(project, again=True, override_probe=cycle == 1)
        if (ran := run_stages(context)).outcome != "deployed":
            print(f"{table.name}, cycle {cycle + 1} of {cycles}: {' '.join(ran.reasons)}")
            return False
        scores = predict(project, everyone, None)["score"]
        ratios.append(np.mean(np.array(scores, float)) / rate)
    fits = forecast(project).cycles_left == cycles - len(ratios)
    errors = np.array(ratios) - 1
    passed = [name for name, refused in outcomes.items() if not refused]
    print(
        f"| {table.name} | {cycles} | {errors.mean():+.1%} | {errors.min():+.1%} to "
        f"{errors.max():+.1%} | {len(outcomes) - len(passed)} of {len(outcomes)} "
        f"{', '.join(passed)} | {false:.2%} at {size:,} | {fits} |",
        flush=True,
    )
    return (
        abs(errors).max() <= MAX_CALIBRATION_ERROR
        and fits
        and not passed
        and false < MAX_FALSE_REFUSALS
    )


def main() -> int:
    # Otherwise these runs would be charged to a real ledger.
    os.environ.pop("DPOPS_LEDGER", None)
    print("| Table | Cycles | Calibration | Range | Refused | Good refused | The rest fit |")
    met = []
    for cycles in CYCLES:
        for table in TABLES:
            with tempfile.TemporaryDirectory() as folder:
                met.append(run_table(table, Path(folder), cycles))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
