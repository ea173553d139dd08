"""Quality against ε: free on a public file, and charged trial by trial on protected data."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sqlalchemy.orm import Session

from dpops import arguments
from dpops.accounting.filter import MAX_EPSILON, MIN_EPSILON
from dpops.accounting.mechanisms import MIN_NOISE, Gaussian
from dpops.cycle.allocation import limit_for, plan_cycle, uses_blocks
from dpops.cycle.drifting import predictions
from dpops.cycle.paid import Paid
from dpops.cycle.preflight import checked_table, preflight
from dpops.cycle.warm_start import cold_start
from dpops.data.person_filter import PersonFilter
from dpops.data.population import Rows, split
from dpops.errors import InputError
from dpops.learners.dp_sgd.export import SavedModelPredictor
from dpops.learners.dp_sgd.fit_table import learn
from dpops.learners.dp_sgd.non_private import train_without_privacy
from dpops.ledger import budgets, charges, models
from dpops.ledger.charges import Entry
from dpops.ledger.stored_results import Estimate, Measurement
from dpops.ledger.tables import BudgetRow, ChargeRow
from dpops.measure.quality import quality
from dpops.noise.histogram import HistogramQuota
from dpops.project import lock
from dpops.project.project import Project
from dpops.project.schema import Schema
from dpops.project.settings import DriftSettings
from dpops.targets.artifact import Artifact

PUBLIC_EPSILONS = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0)
MAX_TRIALS = 20


@dataclass(frozen=True)
class Trial:
    """`epsilon` is None for the baseline, which has no privacy."""

    epsilon: float | None
    figure: str
    quality: Estimate


def on_public_file(project: Project, file: Path, epsilons: Sequence[float]) -> list[Trial]:
    """Nothing is charged or stored, and quality is measured with next to no noise."""
    if not file.is_file():
        raise InputError(f"There is no file at {file}.")
    if any(file.samefile(protected) for protected in _protected_files(project)):
        raise InputError(f"{file} is among the project's protected files, so it is not public.")
    plans = {e: _entries(project, e, uses_blocks(project, None)) for e in _valid(epsilons)}
    data = project.settings.data.model_copy(update={"path": str(file.absolute())})
    public = replace(project, settings=project.settings.model_copy(update={"data": data}))
    schema = cold_start(public).schema
    people = split(checked_table(public, schema), secrets.token_hex(), budgets.HOLDOUT_SHARE)
    held_out, trials = people.holdout.one_for_each_person(), []

    def trial(epsilon: float | None, artifact: Artifact, of: Schema) -> Trial:
        faint = HistogramQuota(Gaussian(noise_multiplier=MIN_NOISE, count=2))
        return _trial(epsilon, _quality(artifact, of, held_out, faint, faint))

    for epsilon, entries in plans.items():
        fitted = learn(public, people.train, schema, {e.name: e.mechanism for e in entries})
        trials.append(trial(epsilon, fitted.artifact, fitted.card.table_schema))
    found = fitted.card.table_schema
    return [*trials, trial(None, train_without_privacy(public, people.train, found), found)]


def on_protected_data(project: Project, epsilons: Sequence[float], *, spend: bool) -> list[Trial]:
    """All trials are charged in one transaction. One that was paid for before costs nothing."""
    database, fingerprint = lock.open_ledger(project), project.fingerprint()
    with database.read() as session:
        budget = lock.load_budget(session, project)
        plans = {e: _entries(project, e, uses_blocks(project, budget)) for e in _valid(epsilons)}
        PersonFilter.from_budget(
            session, project, budget
        )  # Refuses now what would fail once paid for.
        _, cost = _survey(session, budget, plans, fingerprint)
    if cost and not spend:
        raise InputError(
            f'These trials would spend {cost:.1%} of the budget "{budget.name}", for good; a cycle '
            f"takes {project.cycle_share:.1%}.\n"
            "  Give --spend to pay that, or --public FILE to try them for free on other data."
        )
    preflight(project, cold_start(project).schema)
    with database.write() as session:
        budget = lock.load_budget(session, project)
        paid, _ = _survey(session, budget, plans, fingerprint)
        for epsilon in sorted(plans.keys() - paid.keys()):
            key, note = f"trial {epsilon!r} {secrets.token_hex(8)}", f"Trial at ε = {epsilon:g}"
            paid[epsilon] = charges.record(
                session, budget, plans[epsilon], key=key, note=note, **project.charge_details
            )
    return [_paid_trial(project, epsilon, paid[epsilon].id) for epsilon in plans]


def _survey(
    session: Session, budget: BudgetRow, plans: dict[float, list[Entry]], fingerprint: str
) -> tuple[dict[float, ChargeRow], float]:
    """The trials that are paid for, and the share that the others need, if they fit."""
    paid = {}
    for epsilon, entries in plans.items():
        for charge in charges.with_key_prefix(session, budget, f"trial {epsilon!r} "):
            model = models.of_charge(session, charge)
            same = [Entry(e.name, e.mechanism, e.block) for e in charge.entries] == entries
            if same and (model.fingerprint == fingerprint if model else not charge.claim):
                paid[epsilon] = charge
    unpaid = [entry for e, entries in plans.items() if e not in paid for entry in entries]
    if unpaid:
        charges.admit_cycle(budget, unpaid, "set of trials")
    return paid, charges.cost_of(unpaid).used(budget.limit)


def _paid_trial(project: Project, epsilon: float, charge_id: int) -> Trial:
    database, schema = lock.open_ledger(project), cold_start(project).schema
    with database.read() as session:
        charge = session.get_one(ChargeRow, charge_id)
        claimed, paid = charge.claim is not None, Paid.from_charge(session, charge, project)
    if not claimed:
        people, quotas = paid.population(project, schema), paid.quotas()
        fitted = learn(project, people.train, schema, paid.mechanisms)
        held_out = people.holdout.one_for_each_person()
        figures = _quality(
            fitted.artifact,
            fitted.card.table_schema,
            held_out,
            quotas["bin_edges"],
            quotas["quality"],
        )
    with database.write() as session:
        charge = session.get_one(ChargeRow, charge_id)
        if not claimed and charges.claim(charge):
            # It is never attacked, so the gate never lets it ship.
            stored = fitted.store(session, charge, (), project.fingerprint())
            models.add_measurement(stored, charge, Measurement(finite=True, quality=figures))
        model = models.of_charge(session, charge)
        assert model
        return _trial(epsilon, models.measurements(model)[0].quality)


def _valid(epsilons: Sequence[float]) -> list[float]:
    if not 0 < len(epsilons) <= MAX_TRIALS:
        raise InputError(f"Give --epsilon from 1 to {MAX_TRIALS} times, once for each trial.")
    return sorted({arguments.number("epsilon", e, MIN_EPSILON, MAX_EPSILON) for e in epsilons})


def _entries(project: Project, epsilon: float, blocks: bool) -> list[Entry]:
    """What a single cycle would get from a whole budget of this ε, less its audit and drift."""
    settings = project.settings
    budget = settings.budget.model_copy(update={"epsilon": epsilon, "cycles": 1, "renew": None})
    alone = settings.model_copy(update={"budget": budget, "drift": DriftSettings()})
    single = replace(project, settings=alone)
    ranges = len(cold_start(project).schema.without_range())
    plan = plan_cycle(single, limit_for(single), blocks=blocks, ranges=ranges)
    return [*plan.train, *(e for e in plan.measure if e.name in ("bin_edges", "quality"))]


def _protected_files(project: Project) -> list[Path]:
    try:
        return project.data_files()
    except InputError:  # Trials are most useful before any protected data has arrived.
        return []


def _quality(
    artifact: Artifact,
    schema: Schema,
    held_out: Rows,
    locating: HistogramQuota,
    counting: HistogramQuota,
) -> dict[str, Estimate]:
    answers = predictions(SavedModelPredictor(artifact), schema, held_out, held_out.columns)
    return quality(answers, locating, counting)


def _trial(epsilon: float | None, figures: dict[str, Estimate]) -> Trial:
    ((figure, estimate),) = figures.items()
    return Trial(epsilon, figure, estimate)
