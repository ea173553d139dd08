"""Time a scrape of a ledger with 1,000 budgets and 100,000 charges. The aim is under 1 s.

One budget belongs to a project; the others are of the kind that `Ledger.create_budget` makes.
"""

import statistics
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path

from sqlalchemy import insert

from dpops import Gaussian
from dpops.accounting.curve import Curve
from dpops.accounting.filter import best_filter
from dpops.accounting.rdp import price
from dpops.demo import hospital_data
from dpops.ledger import budgets
from dpops.ledger.tables import ChargeRow, EntryRow, TotalRow, now
from dpops.monitoring.metrics.collector import exposition
from dpops.operations.init_project import initialise
from dpops.project import lock
from dpops.project.project import Project

BUDGETS, CHARGES_EACH, SCRAPES = 1000, 100, 7


def fill(project: Project) -> None:
    """Write in bulk the rows that so many charges would leave, an hour apart in each budget."""
    mechanism = Gaussian(noise_multiplier=80)
    curve = price(mechanism)
    limit, start = best_filter(1.0, 1e-6, curve), now() - timedelta(hours=CHARGES_EACH)
    total = sum([curve] * CHARGES_EACH, Curve())
    terms = {"unit": "person", "ids": None, "rationale": "", "cycle_share": limit.share(curve)}
    with lock.open_ledger(project).write() as session:
        for number in range(1, BUDGETS):
            budgets.create(session, f"budget-{number}", limit, **terms)
        ids = [budget.id for budget in budgets.every(session)]
        totals = [
            {"budget_id": budget, "party": "", "block": "all", "curve": total} for budget in ids
        ]
        session.execute(insert(TotalRow), totals)
        entry = {"name": "count", "block": "all", "mechanism": mechanism, "curve": curve}
        for hour in range(CHARGES_EACH):
            charge = {"at": start + timedelta(hours=hour), "purpose": "A count"}
            paid = [
                {**charge, "id": hour * BUDGETS + i, "budget_id": b} for i, b in enumerate(ids, 1)
            ]
            session.execute(insert(ChargeRow), paid)
            session.execute(insert(EntryRow), [{**entry, "charge_id": c["id"]} for c in paid])


def main() -> int:
    with tempfile.TemporaryDirectory(prefix="dpops-scrape-") as folder:
        project = hospital_data.write_project(Path(folder))
        initialise(project)
        fill(project)
        wall, cpu = [], []
        for _ in range(SCRAPES):
            began, began_cpu = time.perf_counter(), time.process_time()
            text = exposition(project)
            wall.append(time.perf_counter() - began)
            cpu.append(time.process_time() - began_cpu)
    if text.count("\ndpops_budget_exhaustion_timestamp_seconds{") != BUDGETS:
        raise SystemExit("The scrape does not cover every budget.")
    series = sum(not line.startswith("#") for line in text.splitlines())
    print(f"{BUDGETS:,} budgets, {BUDGETS * CHARGES_EACH:,} charges, {series:,} series")
    for name, times in (("wall", wall), ("CPU", cpu)):
        print(f"{name}: median {statistics.median(times):.2f} s, slowest {max(times):.2f} s")
    return 0 if statistics.median(wall) < 1 else 1


if __name__ == "__main__":
    sys.exit(main())
