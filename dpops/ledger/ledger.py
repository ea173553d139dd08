"""The ledger as a Python caller uses it."""

from dataclasses import dataclass, field

from dpops import arguments
from dpops.accounting.filter import best_filter
from dpops.accounting.mechanisms import Mechanism
from dpops.accounting.prices import price
from dpops.errors import InputError, LedgerError
from dpops.ledger import budgets, charges
from dpops.ledger.budgets import BudgetStatus
from dpops.ledger.database import Database


@dataclass(frozen=True)
class Charge:
    """A receipt for one result. Whatever takes it reads the mechanism from the ledger again."""

    id: int
    budget: str
    mechanism: Mechanism
    purpose: str
    ledger: "Ledger" = field(compare=False, repr=False)


class Ledger:
    """Budgets and all that was charged to them. Get one from `create` or `open`."""

    def __init__(self, database: Database, identity: str) -> None:
        self._database = database
        self.identity = identity

    @classmethod
    def create(cls, url: str) -> "Ledger":
        database = Database(url)
        if database.exists():
            raise LedgerError(f"{database.place} exists already. Use Ledger.open for a ledger.")
        return cls(database, database.create())

    @classmethod
    def open(cls, url: str) -> "Ledger":
        database = Database(url)
        return cls(database, database.open())

    def create_budget(
        self,
        name: str,
        *,
        epsilon: float,
        delta: float,
        unit: str = "person",
        ids: str | None = None,
        typical: Mechanism | None = None,
        rationale: str = "",
    ) -> BudgetStatus:
        """Fix a limit for ever. `typical` is a run of the kind that should fit most often."""
        name, unit = arguments.text("name", name), arguments.text("unit", unit)
        ids = None if ids is None else arguments.text("ids", ids)
        rationale = rationale and arguments.text("rationale", rationale, 10_000)
        cost = None if typical is None else price(_checked(typical))
        limit = best_filter(epsilon, delta, cost)
        share = limit.share(cost) if cost else None
        with self._database.write() as session:
            return budgets.status(
                budgets.create(
                    session, name, limit, unit=unit, ids=ids, rationale=rationale, cycle_share=share
                )
            )

    def charge(
        self, budget: str, mechanism: Mechanism, *, purpose: str, key: str | None = None
    ) -> Charge:
        """Pay for one run of the mechanism on anyone in the budget, or raise `BudgetExceeded`.

        Asking again with the same `key` returns the same charge and costs nothing.
        """
        purpose = arguments.text("purpose", purpose, 10_000)
        key = None if key is None else arguments.text("key", key)
        price(_checked(mechanism))  # Cached, so that the ledger is not locked while it is slow.
        with self._database.write() as session:
            account = budgets.get(session, budget)
            row = charges.with_key(session, account, key) if key else None
            if row is None:
                entries = [charges.Entry(mechanism.kind, mechanism)]
                row = charges.record(session, account, entries, purpose=purpose, key=key)
            elif (paid := row.entries[0].mechanism) != mechanism:
                raise InputError(f'The key "{key}" paid for another mechanism: {paid}.')
            return Charge(row.id, account.name, mechanism, row.purpose, self)

    def status(self, budget: str) -> BudgetStatus:
        with self._database.read() as session:
            return budgets.status(budgets.get(session, budget))


def database_of(ledger: Ledger) -> Database:
    """The tables behind a ledger, for dpops's own packages; callers never write to them."""
    return ledger._database


def _checked(mechanism: Mechanism) -> Mechanism:
    if not isinstance(mechanism, Mechanism):
        raise InputError("A mechanism is a dpops.DpSgd, a dpops.Gaussian or a dpops.Laplace.")
    return mechanism
