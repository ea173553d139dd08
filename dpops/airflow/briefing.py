"""What a person is shown before they approve: Markdown, made from the ledger alone."""

import re

from dpops.cycle.state import paid_cycle, trained_model
from dpops.ledger import budgets, models
from dpops.monitoring import terms, wording
from dpops.project import lock
from dpops.project.project import Project
from dpops.release import gate
from dpops.release.verdict import Verdict


def plain(text: object) -> str:
    """Users' text on one line, with nothing in it that Markdown would act on."""
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", " ".join(str(text).split()))


def briefing(project: Project, key: str) -> tuple[Verdict, str]:
    with lock.open_ledger(project).write() as session:
        model = trained_model(session, paid_cycle(session, project, key))
        verdict = gate.decide(session, project.name, project.settings.gate, model.digest)
        budget = budgets.status(lock.budget_of(session, project), project.cycle_share)
        raised = terms.of_budget(session, model.charge.budget).raises
        measurement, started_by = models.latest_measurement(model), gate.starter_of(model)
        purpose, count = model.charge.purpose, terms.last_count(session, project.name)
    facts = {
        "Purpose": plain(purpose),
        "Model": f"`{model.digest}`",
        "The model's ε": wording.epsilon(model.epsilon),
        "Budget": f"{plain(budget.name)}: ε = {wording.epsilon(budget.epsilon_spent)} spent of "
        f"{budget.epsilon_limit:g} (δ = {budget.delta:g}) for each {plain(budget.unit)}",
        "Remains": f"{max(0, 1 - budget.used):.0%} of the budget; "
        f"cycles left: {budget.cycles_left}",
    }
    if budget.renews:
        facts["Budget"] += ". That is the most that anyone has spent, as the budget renews"
        facts["Remains"] = f"{count or 'people have not been counted'}"
    if budget.overdrawn:
        facts["Remains"] = "nothing: the budget is overdrawn"
    if raised:
        facts["Limit raised"] = "; ".join(
            f"to {one.epsilon:g} by {plain(one.name)} on {one.at:%Y-%m-%d}" for one in raised
        )
    for figure, estimate in measurement.quality.items() if measurement else ():
        facts["Quality"] = f"{wording.FIGURES[figure]} {estimate} on held-out people"
    for finding in verdict.evidence:
        facts[f"Audit, {finding.kind}"] = f"{finding.outcome.replace('_', ' ')}: {finding.text}"
    policy = verdict.policy
    who = "anyone" if policy.approvers is None else plain(", ".join(policy.approvers) or "nobody")
    facts["Approvals needed"] = f"{policy.approvals}, from {who}"
    if started_by:
        facts["Started by"] = f"{plain(started_by)}, who cannot approve it"
    lines = [f"- **{name}:** {fact}" for name, fact in facts.items()]
    closing = "Figures are noised, with 95% intervals. Rejecting refunds nothing."
    return verdict, "\n".join([*lines, "", closing])
