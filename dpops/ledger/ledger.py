"""The ledger as a Python caller uses it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from dpops import arguments
from dpops.accounting.adapters import as_mechanism
from dpops.accounting.filter import best_filter
from dpops.accounting.mechanisms import Mechanism
from dpops.accounting.rdp import price
from dpops.errors import InputError, LedgerError
from dpops.ledger import budgets, claims, models, parties
from dpops.ledger.budgets import BudgetStatus
from dpops.ledger.budgets import status as status_of
from dpops.ledger.database import Database
from dpops.ledger.integrity.verification import Verification, verify
from dpops.ledger.releases import Release


@dataclass(frozen=True)
class Charge:
    """A receipt for one result. Whatever takes it reads the mechanism from the ledger again.

    `paid` is False if an earlier call with the same key made the charge.
    """

    id: int
    budget: str
    mechanism: Mechanism
    purpose: str
    ledger: "Ledger" = field(compare=False, repr=False)
    paid: bool = field(default=True, compare=False)


class Spent(tuple[BudgetStatus, ...]):
    """The status of each budget after `Ledger.spend`.

    `paid` is False if an earlier call with the same key paid. That payment covers one result, so
    do not release another.
    """

    paid: bool


class Ledger:
    """Budgets and all that was charged to them. Get one from `create` or `open`."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.identity = database.identity

    @classmethod
    def create(cls, url: str) -> "Ledger":
        database = Database(url)
        if database.exists():
            raise LedgerError(f"{database.place} exists already. Use Ledger.open for a ledger.")
        database.create()
        return cls(database)

    @classmethod
    def open(cls, url: str) -> "Ledger":
        database = Database(url)
        database.open()
        return cls(database)

    def create_budget(
        self,
        name: str,
        *,
        epsilon: float,
        delta: float,
        unit: str = "person",
        ids: str | None = None,
        typical: object = None,
        rationale: str = "",
        delta_aside: float = 0.0,
        purposes: Sequence[str] | None = None,
    ) -> BudgetStatus:
        """Fix a limit. `typical` is a mechanism of the kind that should fit most often.

        `delta_aside` is the part of `delta` that approximate-DP releases may take.
        """
        name, unit = arguments.text("name", name), arguments.text("unit", unit)
        ids = None if ids is None else arguments.text("ids", ids).casefold()
        rationale = rationale and arguments.text("rationale", rationale, 10_000)
        cost = None if typical is None else price(as_mechanism(typical))
        limit = best_filter(epsilon, delta, cost, delta_aside)
        with self._database.write() as session:
            budget = budgets.create(
                session,
                name,
                limit,
                unit=unit,
                ids=ids,
                rationale=rationale,
                cycle_share=limit.share(cost) if cost else None,
                purposes=purposes,
            )
            return budgets.status(budget)

    def charge(
        self,
        budget: str,
        mechanism: object,
        *,
        purpose: str,
        key: str | None = None,
        source: str | None = None,
        recipient: str | None = None,
        unit: str | None = None,
    ) -> Charge:
        """Pay for one run of the mechanism on anyone in the budget, or raise `BudgetExceeded`.

        Asking again with the same `key` returns the same charge and costs nothing. `source` names
        the data, `recipient` a party whose allowance pays too, and `unit` what the mechanism
        protects, which must be what the budget does.
        """
        details = {"key": key, "source": source, "recipient": recipient, "unit": unit}
        return self.charge_jointly([budget], mechanism, purpose=purpose, **details)[0]

    def charge_jointly(
        self,
        budgets: Sequence[str],
        mechanism: object,
        *,
        purpose: str,
        key: str | None = None,
        source: str | None = None,
        recipient: str | None = None,
        unit: str | Sequence[str] | None = None,
    ) -> tuple[Charge, ...]:
        """Charge every budget for one result, or none. Using one of the charges uses them all.

        Where the budgets' units differ, `unit` must list each that the mechanism protects.
        """
        release = Release.checked(
            budgets, mechanism, purpose, unit, key=key, source=source, recipient=recipient
        )
        with self._database.write() as session:
            rows, new = release.pay(session)
            return tuple(
                Charge(row.id, row.budget.name, release.mechanism, row.purpose, self, new)
                for row in rows
            )

    def spend(
        self,
        budgets: str | Sequence[str],
        mechanism: object,
        *,
        purpose: str,
        key: str | None = None,
        source: str | None = None,
        recipient: str | None = None,
        unit: str | Sequence[str] | None = None,
        happened: bool = False,
    ) -> Spent:
        """Pay for a release that another tool makes, from one budget or jointly from several.

        One that has `happened` is recorded even past a limit, and then overdraws the budget.
        With a `key`, release only if the result's `paid` is true.
        """
        if not isinstance(happened, bool):
            raise InputError(f"happened must be True or False, not {happened!r}.")
        release = Release.checked(
            budgets, mechanism, purpose, unit, key=key, source=source, recipient=recipient
        )
        with self._database.write() as session:
            rows, new = release.pay(session, happened=happened)
            claims.claim(rows[0])
            spent = Spent(status_of(row.budget) for row in rows)
        spent.paid = new
        return spent

    def amend(
        self,
        budget: str,
        *,
        name: str,
        reason: str,
        epsilon: float | None = None,
        delta: float | None = None,
        purposes: Sequence[str] | None = None,
    ) -> BudgetStatus:
        """Raise a limit or list other purposes. Reports show it, with the name and the reason."""
        with self._database.write() as session:
            row = budgets.get(session, budget)
            budgets.amend(
                row, name=name, reason=reason, epsilon=epsilon, delta=delta, purposes=purposes
            )
            return budgets.status(row)

    def allow(self, budget: str, party: str, *, epsilon: float, name: str, reason: str) -> None:
        """Set the limit on all that a party receives from the budget."""
        with self._database.write() as session:
            row = budgets.get(session, budget)
            parties.allow(row, party, epsilon=epsilon, name=name, reason=reason)

    def share(self, digest: str, party: str) -> None:
        """Take every charge that a model descends from out of the party's allowance."""
        with self._database.write() as session:
            if (model := models.with_digest(session, arguments.text("digest", digest))) is None:
                raise InputError("No model in this ledger has that digest.")
            parties.share(session, model, party)

    def status(self, budget: str) -> BudgetStatus:
        with self._database.read() as session:
            return budgets.status(budgets.get(session, budget))

    def verify(self) -> Verification:
        """Check the hash chain and the witness, and add up every total again."""
        return verify(self._database)


def database_of(ledger: Ledger) -> Database:
    """The tables behind a ledger, for dpops's own packages; callers never write to them."""
    return ledger._database
