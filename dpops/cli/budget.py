"""Commands about the budget: plan, init, status, history and metrics."""

from typing import Annotated

import typer

from dpops import extras
from dpops.accounting import mechanisms
from dpops.accounting.rdp import price
from dpops.cli import views
from dpops.cli.console import (
    DEFAULT_PROJECT,
    AsJson,
    ProjectFile,
    announce,
    print_json,
    print_table,
    say,
)
from dpops.cycle.allocation import cycle_part, uses_blocks
from dpops.cycle.lookup import deployed_path, deployment_fault
from dpops.errors import LedgerError
from dpops.ledger import budgets, cycles
from dpops.monitoring import budget_history, summaries
from dpops.monitoring.formatting import epsilon
from dpops.monitoring.history import payments
from dpops.operations.init_project import initialise
from dpops.operations.run_cycle import current_user
from dpops.project import lock
from dpops.project.project import Project

_WITHOUT_BLOCKS = (
    "The data has no ids in the budget's scheme, so everyone pays for every mechanism, "
    "and the noise is somewhat higher."
)


def plan(
    file: ProjectFile = DEFAULT_PROJECT,
    people: Annotated[
        int | None, typer.Option(min=1, max=10**10, help="Roughly how many people there are.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show the noise, the cycles that fit and the precision to expect. Reads no data."""
    project = Project.load(file)
    extras.require("data")
    from dpops.audit.precision import RARER_LABEL
    from dpops.operations.plan_report import forecast

    ahead, settings = forecast(project, people), project.settings
    priced = [(entry, ahead.limit.share(price(entry.mechanism))) for entry in ahead.plan.entries]
    if as_json:
        print_json(
            {
                "budget": settings.budget.name,
                "epsilon_limit": ahead.limit.epsilon,
                "delta": ahead.limit.delta,
                "renyi_order": ahead.limit.order,
                "used": ahead.used,
                "cycles_left": ahead.cycles_left,
                "drift_share": ahead.drift_share,
                "warm_start": ahead.warm_start,
                "mechanisms": [
                    {
                        "name": e.name,
                        "block": e.block,
                        "share": s,
                        **mechanisms.to_json(e.mechanism),
                    }
                    for e, s in priced
                ],
                "precision": ahead.precision,
                "fewest_people": ahead.fewest_people,
            }
        )
        return
    say(
        f'Budget "{settings.budget.name}": limit ε = {ahead.limit.epsilon:g} '
        f"(δ = {ahead.limit.delta:g}), {ahead.used:.0%} used"
        f"{' for a newcomer' if settings.budget.renew else ''}.",
        "bold",
    )
    start = f"warm, from model {ahead.warm_start[:12]}" if ahead.warm_start else "cold"
    say(
        f"A cycle takes {100 * cycle_part(project, ahead.drift_share):.3g}% of it. "
        f"Cycles that fit: {ahead.cycles_left}."
    )
    if ahead.drift_share:
        say(f"Drift checks between cycles have {100 * ahead.drift_share:.3g}% set aside.")
    say(f"The next start is {start}.\n")
    print_table(
        ["For", "Block", "Mechanism", "Of the budget"],
        ([e.name.replace("_", " "), e.block, e.mechanism, f"{100 * s:.3g}%"] for e, s in priced),
    )
    say(f"\n{_WITHOUT_BLOCKS}\n" if not ahead.blocks else "")
    quality = {
        "binary": f"AUC, if {RARER_LABEL:.0%} are positive",
        "classes": "Accuracy",
        "regression": "Error, as a part of the range",
    }[settings.label.task]
    print_table(
        ["People", quality, "Attack AUC"],
        ([f"{p.people:,}", f"±{p.quality:.3f}", f"±{p.attack_auc:.3f}"] for p in ahead.precision),
    )
    say()
    enough = f"a conclusive audit needs about {ahead.fewest_people:,} people or more."
    if people and people < ahead.fewest_people:
        announce("Warning", f"{enough} With fewer, the gate may block a paid model.", "yellow")
    else:
        say(enough.capitalize())


def init(file: ProjectFile = DEFAULT_PROJECT, as_json: AsJson = False) -> None:
    """Create the ledger and the budget, or join them if they exist."""
    project = Project.load(file)
    setup = initialise(project, current_user())
    budget, left = setup.budget, budgets.status(setup.budget, project.cycle_share)
    if as_json:
        print_json({"ledger": setup.ledger.place, "created": setup.new_budget, "budgets": [left]})
        return
    announce(
        "Created" if setup.new_ledger else "Using", f"the ledger at {setup.ledger.place}", "green"
    )
    announce("Created" if setup.new_budget else "Using", f'the budget "{budget.name}"', "green")
    if setup.new_rationale:
        announce("Recorded", "the new rationale for its limit", "green")
    say("\nThese are fixed. The limit can be raised on record, and the rest can never be changed:")
    say(f"  limit     ε = {budget.epsilon:g}, δ = {budget.delta:g} for each {budget.unit}")
    if budget.delta_aside:
        say(f"  aside     δ = {budget.delta_aside:g} of that, for approximate-DP releases")
    if budget.renews:
        say("  renews    each new person has a budget of their own")
    say(f"  ids       {budget.ids or 'none'}")
    say(f"  held out  {budget.holdout_share:.0%} of people, for measuring")
    say(f"  filter    Rényi order {budget.renyi_order}")
    each = " for each person" if budget.renews else ""
    say(f"\nCycles that fit{each}: {left.cycles_left}. There are no refunds and no resets.")
    if share := project.settings.drift.share:
        checks = budgets.checks_left(budget, share / project.settings.drift.checks)
        say(f"Drift checks that fit in the {100 * share:.3g}% set aside: {checks}.")
    if not uses_blocks(project, budget):
        say(_WITHOUT_BLOCKS)
    for other in setup.budgets_with_same_ids if setup.new_budget else ():
        warning = f'the budget "{other}" has the same ids. If these are the same people, share it.'
        announce("Warning", warning, "yellow")
    if (gate := project.settings.gate).approvals:
        who = ", ".join(gate.approvers or ["anyone"])
        say(
            f"Approvals needed: {gate.approvals}, from {who}. Only they can loosen or correct that."
        )
    say(f"Commit {lock.lock_file(project).name}, and back the ledger up.")
    if budget.renews:
        say(f"Back up the key at {setup.ledger.key_file} too: cycles cannot run without it.")
    say("Next: `dpops run --rehearse` is free, and `dpops run` spends.")


def status(file: ProjectFile = DEFAULT_PROJECT, as_json: AsJson = False) -> None:
    """Show what each budget has spent, and what is serving."""
    project = Project.load(file)
    with lock.open_ledger(project).read() as session:
        statuses = summaries.statuses(session, project)
        row = cycles.current_deployment(session, project.name)
        fault, path = deployment_fault(session, project), row and deployed_path(project, row)
        serving = row and {
            "version": row.version,
            "digest": row.model.digest,
            "path": path,
            "fault": fault,
        }
        verdict = cycles.last_verdict(session, project.name)
        count = budget_history.last_count(session, project.name)
    reasons = [reason["text"] for reason in verdict.reasons] if verdict else []
    if as_json:
        print_json({"budgets": statuses, "serving": serving, "reasons": reasons, "count": count})
        return
    print_table(
        ["Budget", "Unit", "Limit", "ε spent", "Used", "Cycles left"],
        (
            [
                s.name,
                s.unit,
                f"ε = {s.epsilon_limit:g}, δ = {s.delta:g}",
                epsilon(s.epsilon_spent),
                f"{s.used:.1%}" + " at most" * s.renews + ", overdrawn" * s.overdrawn,
                "" if s.cycles_left is None else f"{s.cycles_left}{' for a newcomer' * s.renews}",
            ]
            for s in statuses
        ),
    )
    for s in statuses:
        if s.delta_aside or s.delta_aside_spent:
            aside = f"{s.delta_aside_spent:g} of the δ = {s.delta_aside:g} set aside"
            say(f'"{s.name}" has spent {aside}.')
    if statuses[0].renews:
        say(f'\n"{statuses[0].name}" renews, so its oldest groups run out and are left out.')
        say(f"People: {count or 'not counted yet'}.")
    say()
    if fault:
        announce("Warning", fault, "yellow")
    else:
        say(f"Serving: version {row.version} at {path}" if row else "Nothing is deployed yet.")
    if verdict and reasons:
        views.show_reasons(verdict.outcome, reasons)


def history(file: ProjectFile = DEFAULT_PROJECT, as_json: AsJson = False) -> None:
    """List the budget's payments, with each model's quality and attack figures."""
    project = Project.load(file)
    with lock.open_ledger(project).read() as session:
        paid = payments(session, lock.load_budget(session, project))
    if as_json:
        print_json({"history": paid})
    elif paid:
        views.show_payments(paid, project.name)
    else:
        say("Nothing has been charged yet.")


def metrics(file: ProjectFile = DEFAULT_PROJECT) -> None:
    """Print the ledger's metrics in Prometheus's text format."""
    from dpops.monitoring.metrics.collector import exposition

    project = Project.load(file)
    print(text := exposition(project), end="")
    if "\ndpops_ledger_up 0" in text:
        # This raises the specific error if the ledger cannot be opened or is behind its witness.
        with (database := lock.open_ledger(project)).read():
            place = database.place
        raise LedgerError(f"The ledger at {place} is damaged. Restore it from a backup.")
