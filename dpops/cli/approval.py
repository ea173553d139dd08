"""The approve and reject commands. The name is recorded as given, without authentication."""

from pathlib import Path
from typing import Annotated

import typer

from dpops.cli import views
from dpops.cli.console import DEFAULT_PROJECT, AsJson, ProjectFile, announce, print_json, say
from dpops.cli.ledger_options import Signer, Why, signer
from dpops.errors import InputError
from dpops.operations import approvals
from dpops.project.project import Project

Model = Annotated[
    str | None, typer.Argument(help="A digest, a cycle or a version; by default, the latest model.")
]
OfPolicy = Annotated[
    bool, typer.Option("--policy", help="Decide on the project file's looser [gate], not a model.")
]


def approve(
    reason: Why,
    model: Model = None,
    name: Signer = None,
    policy: OfPolicy = False,
    file: ProjectFile = DEFAULT_PROJECT,
    as_json: AsJson = False,
) -> None:
    """Approve a model for deployment. An approval cannot override the budget or an audit."""
    _decide(file, approvals.Decision(True, signer(name), reason), model, policy, as_json)


def reject(
    reason: Why,
    model: Model = None,
    name: Signer = None,
    policy: OfPolicy = False,
    file: ProjectFile = DEFAULT_PROJECT,
    as_json: AsJson = False,
) -> None:
    """Keep a model from being deployed. Its charge is not refunded."""
    _decide(file, approvals.Decision(False, signer(name), reason), model, policy, as_json)


def _decide(
    file: Path, decision: approvals.Decision, model: str | None, policy: bool, as_json: bool
) -> None:
    project = Project.load(file)
    if policy and model:
        raise InputError("Give a model or --policy, not both.")
    heading = "Approved" if decision.approved else "Rejected"
    by = f"by {decision.name} (asserted, not authenticated)"
    if policy:
        change = approvals.waiting_policy(project)
        missing = approvals.record_policy_decision(project, decision)
        if as_json:
            print_json({"in_force": not missing, "approvals_missing": missing})
            return
        announce(heading, f"{by}: {change}.", "green")
        say("The recorded policy still holds." if missing else "The new policy is in force.")
        return
    verdict = approvals.record_model_decision(project, decision, model)
    if as_json:
        print_json(
            {"verdict": verdict.outcome, "digest": verdict.digest, "reasons": verdict.reasons}
        )
        return
    announce(heading, f"model {verdict.digest[:12]}, {by}.", "green")
    if verdict.passed:
        say("The gate passes it. `dpops deploy` publishes the latest cycle's model.")
    elif decision.approved:
        views.show_reasons(verdict.outcome, verdict.reasons)
    else:
        say("If it is serving, it stays there until `dpops rollback` or the next deployment.")
