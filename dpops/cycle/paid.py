"""What the two paid stages share: the charge as the key to the data."""

from dataclasses import dataclass

from dpops.accounting.mechanisms import Gaussian, Mechanism
from dpops.cycle.plan import uses_blocks
from dpops.cycle.preflight import checked_table
from dpops.data.population import Population, split
from dpops.errors import InputError
from dpops.ledger.budgets import ALL_BLOCKS
from dpops.ledger.tables import ChargeRow
from dpops.noise.histogram import Allowance
from dpops.project.card import Encoding
from dpops.project.project import Project


@dataclass(frozen=True)
class Paid:
    """A charge, copied out of its transaction so that the ledger stays free while work runs."""

    id: int
    mechanisms: dict[str, Mechanism]
    salt: str
    holdout_share: float

    @classmethod
    def of(cls, charge: ChargeRow, project: Project) -> "Paid":
        by_block = any(entry.block != ALL_BLOCKS for entry in charge.entries)
        if by_block and not uses_blocks(project, charge.budget):
            raise InputError(
                f'This cycle was charged for people known by "{charge.budget.ids}", and the '
                "project file now knows them otherwise.\n"
                "  Change [data] person and [budget] ids back until the cycle has finished."
            )
        mechanisms = {entry.name: entry.mechanism for entry in charge.entries}
        return cls(charge.id, mechanisms, charge.budget.salt, charge.budget.holdout_share)

    def population(self, project: Project, encoding: Encoding) -> Population:
        return split(checked_table(project, encoding), self.salt, self.holdout_share)

    def allowances(self) -> dict[str, Allowance]:
        return {n: Allowance(m) for n, m in self.mechanisms.items() if isinstance(m, Gaussian)}
