"""What the two paid stages share: the charge as the key to the data."""

from dataclasses import dataclass

from sqlalchemy.orm import Session

from dpops.accounting.mechanisms import Gaussian, Mechanism
from dpops.cycle.allocation import uses_blocks
from dpops.cycle.preflight import checked_table
from dpops.data.person_filter import PersonFilter
from dpops.data.population import Population, split
from dpops.data.table import Table
from dpops.errors import InputError
from dpops.ledger.blocks import ALL_BLOCKS
from dpops.ledger.tables import ChargeRow
from dpops.noise.histogram import HistogramQuota
from dpops.project.project import Project
from dpops.project.schema import Schema


@dataclass(frozen=True)
class Paid:
    """A charge, copied out of its transaction so that the ledger stays free while work runs."""

    id: int
    mechanisms: dict[str, Mechanism]
    salt: str
    holdout_share: float
    person_filter: PersonFilter

    @classmethod
    def from_charge(cls, session: Session, charge: ChargeRow, project: Project) -> "Paid":
        by_block = any(entry.block != ALL_BLOCKS for entry in charge.entries)
        if by_block and not uses_blocks(project, charge.budget):
            raise InputError(
                f'This cycle was charged for people known by "{charge.budget.ids}", and the '
                "project file now knows them otherwise.\n"
                "  Change [data] person and [budget] ids back until the cycle has finished."
            )
        mechanisms = {entry.name: entry.mechanism for entry in charge.entries}
        budget = charge.budget
        person_filter = PersonFilter.from_budget(session, project, budget, charge.groups)
        return cls(charge.id, mechanisms, budget.salt, budget.holdout_share, person_filter)

    def population(self, project: Project, schema: Schema) -> Population:
        return self.people_in(checked_table(project, schema))

    def people_in(self, table: Table) -> Population:
        return split(self.person_filter.apply(table), self.salt, self.holdout_share)

    def quotas(self) -> dict[str, HistogramQuota]:
        return {n: HistogramQuota(m) for n, m in self.mechanisms.items() if isinstance(m, Gaussian)}
