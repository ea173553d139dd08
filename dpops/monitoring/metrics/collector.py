"""Prometheus metrics, read from the ledger at each scrape."""

import logging
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from dpops.errors import DpopsError, RolledBack
from dpops.monitoring.metrics import budget_metrics, project_metrics
from dpops.monitoring.metrics.names import HELP, Sample
from dpops.project import lock
from dpops.project.project import Project

_log = logging.getLogger(__name__)


class LedgerCollector(Collector):
    """A Prometheus collector that reads all metrics in one ledger transaction.

    If the ledger cannot be read, it reports `dpops_ledger_up 0` and no figures.
    """

    def __init__(self, project: Project) -> None:
        self._project = project

    def collect(self) -> Iterator[Metric]:
        up, samples = self._read()
        yield GaugeMetricFamily("dpops_ledger_up", "1 if the ledger could be read.", up)
        families = {name: _family(name, text) for name, text in HELP.items()}
        for name, labels, value in samples:
            families[name].add_sample(f"dpops_{name}", labels, value)
        yield from (family for family in families.values() if family.samples)

    def _read(self) -> tuple[bool, list[Sample]]:
        try:
            with lock.open_ledger(self._project).read() as session:
                return True, [
                    *budget_metrics.samples(session, self._project),
                    *project_metrics.samples(session),
                ]
        except RolledBack:
            return False, [("ledger_rolled_back", {}, 1)]
        except DpopsError:
            return False, []
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            # The database can be read, but a row holds something that dpops did not write.
            _log.error(
                "A row of the ledger is damaged (%s). Restore it from a backup.",
                type(error).__name__,
            )
            return False, []


def exposition(project: Project) -> str:
    """Return the metrics in Prometheus's text format."""
    registry = CollectorRegistry()
    registry.register(LedgerCollector(project))
    return generate_latest(registry).decode()


def _family(name: str, text: str) -> Metric:
    kind = "counter" if name.endswith("_total") else "gauge"
    return Metric(f"dpops_{name.removesuffix('_total')}", text, kind)
