"""What the next cycle will spend and how precise its figures will be. It reads no data."""

from dataclasses import dataclass

from dpops.accounting.filter import Filter
from dpops.audit.precision import Precision, fewest_people, precision
from dpops.cycle.allocation import CyclePlan, limit_for, plan_cycle, set_aside, uses_blocks
from dpops.cycle.warm_start import cold_start, find_warm_start
from dpops.ledger import budgets
from dpops.ledger.database import Database
from dpops.project import lock
from dpops.project.project import Project

POPULATIONS = (1_000, 10_000, 100_000, 1_000_000)


@dataclass(frozen=True)
class Forecast:
    limit: Filter
    plan: CyclePlan
    blocks: bool
    used: float
    cycles_left: int
    drift_share: float
    warm_start: str | None
    precision: tuple[Precision, ...]
    fewest_people: int


def forecast(project: Project, people: int | None = None) -> Forecast:
    budget, inherited = None, cold_start(project)
    database = Database(project.ledger_url)
    if lock.lock_file(project).exists():
        database = lock.open_ledger(project)
    elif database.exists():
        database.open()
    if database.exists():
        with database.read() as session:
            budget = budgets.find(session, project.settings.budget.name)
            if lock.registered(session, project.name):
                budget, inherited = (
                    lock.load_budget(session, project),
                    find_warm_start(session, project),
                )
    used = budgets.used_by_next(budget) if budget else 0.0
    drift_share, drift_used = set_aside(project, budget), budget.drift_used if budget else 0.0
    limit, blocks = budget.limit if budget else limit_for(project), uses_blocks(project, budget)
    ranges = len(inherited.schema.without_range())
    plan = plan_cycle(project, limit, blocks=blocks, ranges=ranges, drift_share=drift_share)
    room = budgets.for_cycles(drift_share, bool(project.settings.budget.renew))
    task = project.settings.label.task
    return Forecast(
        limit=limit,
        plan=plan,
        blocks=blocks,
        used=used,
        cycles_left=budgets.cycles_left(used, project.cycle_share, room, drift_used),
        drift_share=drift_share,
        warm_start=inherited.parent.digest if inherited.parent else None,
        precision=tuple(
            precision(task, plan.measure, n) for n in ([people] if people else POPULATIONS)
        ),
        fewest_people=fewest_people(task, plan.measure),
    )
