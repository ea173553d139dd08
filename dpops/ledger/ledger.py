"""`Ledger`, the public Python interface to budgets and charges."""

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
    """A payment for one result, as returned by `Ledger.charge`.

    Functions that take a charge read its mechanism from the ledger again, not from this object.

    Attributes:
        id: The charge's number in the ledger.
        budget: The name of the budget that paid.
        mechanism: The mechanism that was paid for.
        purpose: What the result is for.
        ledger: The ledger that holds the charge.
        paid: False if an earlier call with the same key made the charge.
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
    """A database of privacy budgets and their charges. Get one from `create` or `open`.

    Every method raises `LedgerError` if the ledger is damaged or cannot be reached. Those that use
    budgets raise `Blocked` if it lacks charges that its witness records.

    Attributes:
        identity: The unique id of this ledger.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self.identity = database.identity

    @classmethod
    def create(cls, url: str) -> "Ledger":
        """Create an empty ledger.

        Args:
            url: A SQLite or PostgreSQL URL, such as "sqlite:///ledger.db".

        Returns:
            The new ledger.

        Raises:
            InputError: If the URL is not valid.
            LedgerError: If a ledger exists there already, or one cannot be created.
        """
        database = Database(url)
        if database.exists():
            raise LedgerError(f"{database.place} exists already. Use Ledger.open for a ledger.")
        database.create()
        return cls(database)

    @classmethod
    def open(cls, url: str) -> "Ledger":
        """Open an existing ledger, and migrate its tables if they are out of date.

        Args:
            url: A SQLite or PostgreSQL URL, such as "sqlite:///ledger.db".

        Returns:
            The ledger.

        Raises:
            InputError: If the URL is not valid.
            LedgerError: If the ledger is missing, damaged or written by a newer dpops.
        """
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
        """Create a budget with the limit (ε, δ).

        Args:
            name: A name that is unique in this ledger.
            epsilon: The limit's ε.
            delta: The limit's δ.
            unit: What the budget protects, such as "person" or "row".
            ids: The name of the id scheme that identifies its people.
            typical: A mechanism like those that will be charged most. The Rényi order is chosen to
                fit as many of these as possible, or as many Gaussians if it is None.
            rationale: Why this limit was chosen.
            delta_aside: The part of `delta` that is reserved for approximate-DP releases.
            purposes: The only purposes that may be charged. None allows any.

        Returns:
            The new budget's status.

        Raises:
            InputError: If an argument is not valid, the name is taken, or the limit is too small
                for any release.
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
        """Pay for one run of a mechanism that may read anyone in the budget.

        Args:
            budget: The budget's name.
            mechanism: A dpops mechanism, a dp-accounting `DpEvent`, an OpenDP `Measurement` or an
                Opacus accountant.
            purpose: What the result is for.
            key: An idempotency key. A repeated call with it returns the same charge and costs
                nothing.
            source: A label for the data that is read.
            recipient: A party that receives the result. Its allowance is charged too.
            unit: What the mechanism protects. If given, it must be the budget's unit.

        Returns:
            The charge, which can be used for one result.

        Raises:
            BudgetExceeded: If the budget or the recipient's allowance cannot pay.
            Blocked: If the budget does not allow the purpose.
            InputError: If an argument is not valid, the recipient has no allowance, or the key was
                used for a different charge.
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
        """Charge several budgets for one result. Either all of them pay or none does.

        Using one of the charges uses them all.

        Args:
            budgets: The budgets' names.
            mechanism: As for `charge`.
            purpose: As for `charge`.
            key: As for `charge`.
            source: As for `charge`.
            recipient: As for `charge`.
            unit: What the mechanism protects. If the budgets' units differ, list each of them.

        Returns:
            One charge for each budget.

        Raises:
            BudgetExceeded: If a budget or the recipient's allowance cannot pay.
            Blocked: If a budget does not allow the purpose.
            InputError: As for `charge`.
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

        Args:
            budgets: A budget's name, or several names.
            mechanism: As for `charge`.
            purpose: As for `charge`.
            key: An idempotency key. If you give one, release only if the result's `paid` is true.
            source: As for `charge`.
            recipient: As for `charge`.
            unit: As for `charge_jointly`.
            happened: Whether the release was already made. If so, it is recorded even if it exceeds
                a limit, which overdraws the budget.

        Returns:
            A tuple of each budget's status. Its `paid` attribute is False if an earlier call with
            the same key paid.

        Raises:
            BudgetExceeded: If a budget or the recipient's allowance cannot pay.
            Blocked: If a budget does not allow the purpose.
            InputError: As for `charge`.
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
        """Raise a budget's limit or replace its purposes. Reports show who did so, and why.

        Args:
            budget: The budget's name.
            name: Who made the decision.
            reason: Why they made it.
            epsilon: A higher ε.
            delta: A higher δ. The increase is reserved for approximate-DP releases.
            purposes: The new list of allowed purposes.

        Returns:
            The budget's status after the change.

        Raises:
            InputError: If an argument is not valid, no change is given, or a new limit is not
                higher.
        """
        with self._database.write() as session:
            row = budgets.get(session, budget)
            budgets.amend(
                row, name=name, reason=reason, epsilon=epsilon, delta=delta, purposes=purposes
            )
            return budgets.status(row)

    def allow(self, budget: str, party: str, *, epsilon: float, name: str, reason: str) -> None:
        """Set a party's allowance: the limit on everything that it receives from a budget.

        Args:
            budget: The budget's name.
            party: The recipient's name.
            epsilon: The allowance's ε, which is at most the budget's.
            name: Who made the decision.
            reason: Why they made it.

        Raises:
            InputError: If an argument is not valid, or the allowance is too small for any release
                or for what the party has already received.
        """
        with self._database.write() as session:
            row = budgets.get(session, budget)
            parties.allow(row, party, epsilon=epsilon, name=name, reason=reason)

    def share(self, digest: str, party: str) -> None:
        """Record that a party receives a model, and charge its lineage to the party's allowance.

        Charges that the party has already received cost nothing more.

        Args:
            digest: The model's digest.
            party: The recipient's name.

        Raises:
            BudgetExceeded: If the allowance cannot pay.
            Blocked: If a budget that paid for the model is overdrawn.
            InputError: If no model has that digest, or the party has no allowance.
        """
        with self._database.write() as session:
            if (model := models.with_digest(session, arguments.text("digest", digest))) is None:
                raise InputError("No model in this ledger has that digest.")
            parties.share(session, model, party)

    def status(self, budget: str) -> BudgetStatus:
        """Report how much of a budget is spent.

        Args:
            budget: The budget's name.

        Returns:
            The budget's limit and spend.

        Raises:
            InputError: If there is no such budget.
        """
        with self._database.read() as session:
            return budgets.status(budgets.get(session, budget))

    def verify(self) -> Verification:
        """Check the hash chain and the witness, and recompute every running total.

        Returns:
            The result. Its `problems` lists what is wrong, and `ok` is true if nothing is.
        """
        return verify(self._database)


def database_of(ledger: Ledger) -> Database:
    """Return a ledger's database. This is internal: users must not write to the tables."""
    return ledger._database
