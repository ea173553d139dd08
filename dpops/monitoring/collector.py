"""Prometheus metrics, read from the ledger at each scrape.

Labels name budgets, projects and kinds of reason, never a run or a digest, so the number of
series does not grow with history.
"""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import select
from sqlalchemy.orm import Session

from dpops.errors import LedgerError
from dpops.ledger import budgets, cycles, models
from dpops.ledger.tables import ProjectRow
from dpops.project import lock
from dpops.project.project import Project

_GAUGES = {
    "budget_epsilon_limit": "The budget's guarantee.",
    "budget_delta": "The delta of the budget's guarantee.",
    "budget_epsilon_spent": "Epsilon of the budget's history at its best order.",
    "budget_used_ratio": "Share of the budget's room that is gone; 1 is all of it.",
    "budget_cycles_left": "Cycles that still fit in the budget.",
    "deployed_version": "Version of the model that is serving.",
    "last_deployment_timestamp_seconds": "When the serving version was deployed.",
    "model_epsilon": "Epsilon of all the charges that the serving model descends from.",
    "model_quality": "Noised quality of the serving model on held-out people.",
    "model_attack_auc": "Noised AUC of the membership attack on the serving model.",
    "blocked": "1 for each kind of reason in the project's latest verdict, if it was no pass.",
}
_Sample = tuple[str, dict[str, str], float]


class LedgerCollector(Collector):
    def __init__(self, project: Project) -> None:
        self._project = project

    def collect(self) -> Iterator[GaugeMetricFamily]:
        try:
            with lock.open_ledger(self._project).read() as session:
                samples = [*_of_budgets(session, self._project), *_of_projects(session)]
            readable = True
        except LedgerError:
            samples, readable = [], False
        yield GaugeMetricFamily("dpops_ledger_up", "1 if the ledger could be read.", readable)
        families = {
            name: GaugeMetricFamily(f"dpops_{name}", text) for name, text in _GAUGES.items()
        }
        for name, labels, value in samples:
            families[name].add_sample(f"dpops_{name}", labels, value)
        yield from (family for family in families.values() if family.samples)


def exposition(project: Project) -> str:
    registry = CollectorRegistry()
    registry.register(LedgerCollector(project))
    return generate_latest(registry).decode()


def _of_budgets(session: Session, project: Project) -> Iterator[_Sample]:
    for budget in budgets.every(session):
        own = budget.name == project.settings.budget.name
        status = budgets.status(budget, project.cycle_share if own else None)
        labels = {"budget": status.name}
        yield "budget_epsilon_limit", labels, status.epsilon_limit
        yield "budget_delta", labels, status.delta
        yield "budget_epsilon_spent", labels, status.epsilon_spent
        yield "budget_used_ratio", labels, status.used
        if status.cycles_left is not None:
            yield "budget_cycles_left", labels, status.cycles_left


def _of_projects(session: Session) -> Iterator[_Sample]:
    for project in session.scalars(select(ProjectRow)):
        labels = {"budget": project.budget.name, "project": project.name}
        verdict = cycles.last_verdict(session, project.name)
        for code in sorted({reason["code"] for reason in verdict.reasons}) if verdict else ():
            yield "blocked", {**labels, "reason": code}, 1
        if serving := cycles.current_deployment(session, project.name):
            yield "deployed_version", labels, serving.version
            yield "last_deployment_timestamp_seconds", labels, serving.at.timestamp()
            yield "model_epsilon", labels, serving.model.epsilon
            measurement = models.latest_measurement(serving.model)
            for figure, estimate in measurement.quality.items() if measurement else ():
                yield "model_quality", {**labels, "figure": figure}, estimate.value
            if measurement and measurement.attack_auc:
                yield "model_attack_auc", labels, measurement.attack_auc.value
