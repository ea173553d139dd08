"""Validates a user's request to pay for a release, and charges it to one or more budgets."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy.orm import Session

from dpops import arguments
from dpops.accounting.adapters import as_mechanism
from dpops.accounting.mechanisms import Mechanism
from dpops.accounting.rdp import price
from dpops.errors import InputError
from dpops.ledger import budgets, charges, parties
from dpops.ledger.tables import BudgetRow, ChargeRow, new_token


@dataclass(frozen=True)
class Release:
    """The validated arguments of `Ledger.charge`, `charge_jointly` or `spend`."""

    budgets: tuple[str, ...]
    mechanism: Mechanism
    purpose: str
    key: str | None
    source: str | None
    recipient: str | None
    units: tuple[str, ...]

    @classmethod
    def checked(
        cls,
        names: str | Sequence[str],
        mechanism: object,
        purpose: str,
        unit: str | Sequence[str] | None,
        *,
        key: str | None,
        source: str | None,
        recipient: str | None,
    ) -> "Release":
        """Validate the arguments and build a release, or raise `InputError`."""
        distinct = _distinct_strings("A budget's name", names)
        if not distinct:
            raise InputError("Name at least one budget.")
        own = as_mechanism(mechanism)
        price(own)  # Fill the cache now: this is slow, and the ledger is not locked yet.
        key, source, recipient = (
            None if value is None else arguments.text(name, value)
            for name, value in (("key", key), ("source", source), ("recipient", recipient))
        )
        purpose, units = arguments.text("purpose", purpose, 10_000), _distinct_strings("unit", unit)
        return cls(distinct, own, purpose, key, source, recipient, units)

    def pay(self, session: Session, *, happened: bool = False) -> tuple[list[ChargeRow], bool]:
        """Charge each budget, and return the charges and whether they are new.

        They are not new if an earlier call with the same key made them. If one budget refuses, the
        exception rolls back the transaction, so that none is charged.
        """
        accounts = [budgets.get(session, name) for name in self.budgets]
        self._check_units(accounts)
        earlier = self._paid_before(session, accounts)
        paid = earlier or self._record(session, accounts, happened)
        if self.recipient:
            parties.receive(paid, self.recipient, happened=happened)
        return paid, not earlier

    def _check_units(self, accounts: list[BudgetRow]) -> None:
        stated = self.units or (accounts[0].unit,)
        for budget in accounts:
            if budgets.plain(budget.unit) not in map(budgets.plain, stated):
                raise InputError(
                    f'The budget "{budget.name}" protects each {budget.unit}, and this release '
                    f"protects each {' and '.join(stated)}.\n  Different units are never added "
                    "together. If the release's guarantee holds for several units, name them all."
                )

    def _paid_before(self, session: Session, accounts: list[BudgetRow]) -> list[ChargeRow]:
        paid = [row for budget in accounts if (row := charges.with_key(session, budget, self.key))]
        if paid and {row.budget for row in charges.jointly(paid[0])} != set(accounts):
            raise InputError(f'The key "{self.key}" paid from another set of budgets.')
        if paid and (other := paid[0].entries[0].mechanism) != self.mechanism:
            raise InputError(f'The key "{self.key}" paid for another mechanism: {other}.')
        if paid and (paid[0].purpose, paid[0].source) != (self.purpose, self.source):
            raise InputError(
                f'The key "{self.key}" paid for another purpose or source: "{paid[0].purpose}".'
            )
        return paid

    def _record(
        self, session: Session, accounts: list[BudgetRow], happened: bool
    ) -> list[ChargeRow]:
        entries = [charges.Entry(self.mechanism.kind, self.mechanism)]
        details = charges.Details(purpose=self.purpose, key=self.key, source=self.source)
        details["joint"] = new_token() if len(accounts) > 1 else None
        return [
            charges.record(session, budget, entries, happened=happened, **details)
            for budget in accounts
        ]


def _distinct_strings(name: str, given: str | Sequence[str] | None) -> tuple[str, ...]:
    listed = given if isinstance(given, list | tuple) else () if given is None else [given]
    return tuple(dict.fromkeys(arguments.text(name, one) for one in listed))
