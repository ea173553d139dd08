"""What the next cycle will spend and how precise its figures will be. It reads no data."""

import math
from dataclasses import dataclass

from dpops.accounting.filter import Filter
from dpops.accounting.mechanisms import Gaussian
from dpops.audit.attacks import ATTACKS
from dpops.cycle.allocation import CyclePlan, limit_for, plan_cycle, set_aside, uses_blocks
from dpops.cycle.warm_start import cold_start, find_warm_start
from dpops.gate.findings import WIDEST_INTERVAL
from dpops.ledger import budgets
from dpops.ledger.database import Database
from dpops.measure.bins import cell_count
from dpops.measure.estimates import CONFIDENCE, critical_value
from dpops.project import lock
from dpops.project.project import Project

POPULATIONS = (1_000, 10_000, 100_000, 1_000_000)
# The precision of an AUC depends on the rarer label's share, which only the data knows.
RARER_LABEL = 0.1


@dataclass(frozen=True)
class Precision:
    """Half-widths of 95% intervals. Mean absolute error's is a part of the label's range."""

    people: int
    quality: float
    attack_auc: float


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
    return Forecast(
        limit=limit,
        plan=plan,
        blocks=blocks,
        used=used,
        cycles_left=budgets.cycles_left(used, project.cycle_share, room, drift_used),
        drift_share=drift_share,
        warm_start=inherited.parent.digest if inherited.parent else None,
        precision=tuple(
            _precision(project, plan, n) for n in ([people] if people else POPULATIONS)
        ),
        fewest_people=fewest_people(project, plan),
    )


def fewest_people(project: Project, plan: CyclePlan) -> int:
    """About how many people the audit needs to be conclusive, with some room for bad luck."""
    sizes = (int(float(f"{100 * 1.1**k:.2g}")) for k in range(300))
    return next(
        n for n in sizes if 2 * _precision(project, plan, n).attack_auc < 0.55 * WIDEST_INTERVAL
    )


def _precision(project: Project, plan: CyclePlan, people: int) -> Precision:
    noise = {
        e.name: e.mechanism.noise_multiplier
        for e in plan.measure
        if isinstance(e.mechanism, Gaussian)
    }
    held_out = people * budgets.HOLDOUT_SHARE

    def auc_variance(name: str, cells: int, *groups: float) -> float:
        # A cell's influence on an AUC near 0.5 is uniform on ±0.5, with variance 1/12.
        return sum(1 / n + cells * (noise[name] / n) ** 2 for n in groups) / 12

    cells = cell_count(held_out, noise["held_out_scores"])
    attack = auc_variance("held_out_scores", cells, held_out)
    attack += auc_variance("member_scores", cells, people - held_out)
    if project.settings.label.task == "binary":
        groups = held_out * RARER_LABEL, held_out * (1 - RARER_LABEL)
        quality = auc_variance("quality", cell_count(held_out, noise["quality"]), *groups)
    else:
        quality = 0.25 / held_out + 0.7 * (noise["quality"] / held_out) ** 2
    together = 1 - (1 - CONFIDENCE) / len(ATTACKS[project.settings.label.task])
    return Precision(
        people,
        quality=min(0.5, critical_value() * math.sqrt(quality)),
        attack_auc=min(0.5, critical_value(together) * math.sqrt(attack)),
    )
