"""What the next cycle will spend and how precise its figures will be. It reads no data."""

from dataclasses import dataclass
from functools import partial

from dpops.accounting.filter import Filter
from dpops.accounting.mechanisms import Gaussian, as_seen
from dpops.audit.precision import Precision, fewest_people, lottery_warning, precision
from dpops.cycle.allocation import (
    CyclePlan,
    drowned_votes,
    limit_for,
    plan_cycle,
    searches_for,
    set_aside,
    uses_blocks,
)
from dpops.cycle.lookup import comparable_serving
from dpops.cycle.warm_start import cold_start, find_warm_start
from dpops.ledger import budgets, probes
from dpops.ledger.database import Database
from dpops.measure.probe import fewest_rarer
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
    # The people outside the commonest class that a probe asks for.
    fewest_rarer: int
    warnings: tuple[str, ...]


def forecast(project: Project, people: int | None = None) -> Forecast:
    budget, inherited, compared, refused = None, cold_start(project), False, 0.0
    settings = project.settings
    database = Database(project.ledger_url)
    if lock.lock_file(project).exists():
        database = lock.open_ledger(project)
    elif database.exists():
        database.open()
    if database.exists():
        with database.read() as session:
            budget = budgets.find(session, project.settings.budget.name)
            if lock.registered(session, project.name):
                budget = lock.load_budget(session, project)
                inherited = find_warm_start(session, project)
                compared = (
                    comparable_serving(session, project.name, inherited.schema.label) is not None
                )
            refused = probes.unsettled(session, budget)[budget.id] if budget else 0.0
    used = budgets.used_by_next(budget) if budget else 0.0
    drift_share, drift_used = set_aside(project, budget), budget.drift_used if budget else 0.0
    limit, blocks = budget.limit if budget else limit_for(project), uses_blocks(project, budget)
    ranges = len(inherited.schema.unscaled())
    planned = partial(
        plan_cycle,
        project,
        limit,
        blocks=blocks,
        ranges=ranges,
        searches=searches_for(project, inherited.schema, budget),
        drift_share=drift_share,
    )
    plan = planned(compared=compared, probed=settings.data.probe, refused_share=refused)
    # Precision is forecast for a cycle that has a model to compare with, as all but the first do.
    later, task = planned(compared=True, probed=settings.data.probe), settings.task
    expected = tuple(
        precision(task, later.measure, n) for n in ([people] if people else POPULATIONS)
    )
    probe = {e.name: as_seen(e.mechanism) for e in planned(probed=True).probe}["probe_people"]
    assert isinstance(probe, Gaussian)
    room = budgets.for_cycles(drift_share, bool(settings.budget.renew))
    before_probes = used if settings.budget.renew else used - refused
    lottery = lottery_warning(settings, expected[0]) if people else None
    return Forecast(
        limit=limit,
        plan=plan,
        blocks=blocks,
        used=used,
        cycles_left=budgets.cycles_left(before_probes, project.cycle_share, room, drift_used),
        drift_share=drift_share,
        warm_start=inherited.parent.digest if inherited.parent else None,
        precision=expected,
        fewest_people=fewest_people(task, plan.measure),
        fewest_rarer=fewest_rarer(inherited.schema.label, probe.noise_multiplier),
        warnings=tuple(filter(None, [lottery, drowned_votes(project, plan)])),
    )
