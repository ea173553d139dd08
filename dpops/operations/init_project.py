"""Making a project's ledger and budget, or joining ones that exist."""

from dataclasses import dataclass

from dpops import extras
from dpops.cycle.allocation import limit_for, plan_check, plan_cycle, searches_for, set_aside
from dpops.cycle.warm_start import cold_start
from dpops.errors import InputError, LedgerError
from dpops.gate import policies
from dpops.ledger import budgets, parties, people
from dpops.ledger.database import Database
from dpops.ledger.integrity.rebuild import orphaned_witnesses
from dpops.ledger.tables import BudgetRow, ProjectRow
from dpops.project import lock
from dpops.project.project import Project
from dpops.project.sites import Sites
from dpops.sources import project_source


@dataclass(frozen=True)
class Initialised:
    ledger: Database
    new_ledger: bool
    new_budget: bool
    new_rationale: bool
    budget: BudgetRow
    status: budgets.BudgetStatus
    # Other budgets that count people by the same ids, and so may well hold the same people.
    budgets_with_same_ids: tuple[str, ...]


def initialise(project: Project, name: str | None = None) -> Initialised:
    """Create or join the ledger and the budget. Repeating it never changes a stored limit.

    A rationale that differs from the budget's is put on record under `name`.
    """
    settings, wanted = project.settings, project.settings.budget
    limit = limit_for(project)
    # A limit that no cycle or check fits is refused now.
    plan_cycle(
        project,
        limit,
        blocks=True,
        ranges=0,
        drift_share=set_aside(project),
        compared=True,
        probed=settings.data.probe,
    )
    if settings.drift.share:
        plan_check(
            limit, settings.drift.share / settings.drift.checks, len(settings.columns.features)
        )
    if not budgets.allows(wanted.purposes, settings.purpose):
        raise InputError("The project's purpose must be among [budget] purposes, word for word.")
    if settings.sites:
        extras.require("data")
    new_ledger = False
    if lock.lock_file(project).exists():
        database = lock.open_ledger(project)
    else:
        database = Database(project.ledger_url)
        if new_ledger := not database.exists():
            searches_for(project, cold_start(project).schema, None)
            _refuse_to_start_again(database, project)
        identity = database.create() if new_ledger else database.open()
        if new_ledger and (home := project.place(".dpops")).is_dir():
            # A committed ledger would be forked by every clone and rewound by every checkout.
            (home / ".gitignore").write_text("*\n", encoding="utf-8")

    with database.write() as session:
        new_budget = False
        if not lock.registered(session, project.name):
            if new_budget := (budget := budgets.find(session, wanted.name)) is None:
                searches_for(project, cold_start(project).schema, None)
            budget = budget or budgets.create(
                session,
                wanted.name,
                limit,
                unit=wanted.unit or "person",
                ids=settings.ids,
                rationale=wanted.rationale,
                cycle_share=project.cycle_share,
                purposes=wanted.purposes,
                renews=bool(wanted.renew),
            )
            session.add(ProjectRow(name=project.name, budget=budget))
        budget = lock.load_budget(session, project)
        budgets.check_purpose(budget, settings.purpose)
        new_rationale = budgets.record_rationale(budget, wanted.rationale, name or project.name)
        if budget.renews or settings.sites or not project_source(project).versioned:
            people.key(session, create=True)
        if settings.sites and settings.sites.site:
            _allow_other_parties(budget, settings.sites, name or project.name)
        budget.drift_share = set_aside(project, budget)
        policies.adopt(session, project.name, settings.gate)
        status = budgets.status(budget, project.cycle_share)
        others = [other for other in budgets.every(session) if other is not budget]
        if not lock.lock_file(project).exists():
            lock.write_lock(project, identity)
    if settings.sites:
        from dpops.cycle.sites import keys

        keys.create(project)
    budgets_with_same_ids = tuple(
        other.name for other in others if other.ids and other.ids == settings.ids
    )
    return Initialised(
        database, new_ledger, new_budget, new_rationale, budget, status, budgets_with_same_ids
    )


def _allow_other_parties(budget: BudgetRow, sites: Sites, name: str) -> None:
    """Give the whole limit to each party that has no allowance yet, since each sees every sum."""
    for party in sites.other_parties:
        if not parties.allowance(budget, parties.named(budget, party)):
            reason, order = "Named under [sites]", budget.renyi_order
            parties.allow(
                budget, party, epsilon=budget.epsilon, name=name, reason=reason, order=order
            )


def _refuse_to_start_again(database: Database, project: Project) -> None:
    if left := orphaned_witnesses(database, project.name, project.settings.budget.name):
        raise LedgerError(
            f"There is no ledger at {database.place}, but its witness remains: "
            f"{left[0].log.place}.\n"
            "  A new ledger would start again from zero. Restore a backup if there is one; then, "
            "or without\n  one, run `dpops recover`. If that witness is of other people's data, "
            "move it away."
        )
