"""A release that a caller asks one or more budgets to pay for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy.orm import Session

from dpops import arguments
from dpops.accounting.foreign import mechanism_of
from dpops.accounting.mechanisms import Mechanism
from dpops.accounting.prices import price
from dpops.errors import InputError
from dpops.ledger import budgets, charges, parties
from dpops.ledger.tables import BudgetRow, ChargeRow, new_token


@dataclass(frozen=True)
class Release:
    budgets: tuple[str, ...]
    mechanism: Mechanism
    purpose: str
    key: str | None
    source: str | None
    recipient: str | None
    unit: str | None

    @classmethod
    def checked(
        cls, names: str | Sequence[str], mechanism: object, purpose: str, *optional: str | None
    ) -> "Release":
        listed = names if isinstance(names, list | tuple) else [names]
        distinct = dict.fromkeys(arguments.text("A budget's name", name) for name in listed)
        if not distinct:
            raise InputError("Name at least one budget.")
        own = mechanism_of(mechanism)
        price(own)  # Cached, so that the ledger is not locked while it is slow.
        texts = (
            None if value is None else arguments.text(name, value)
            for name, value in zip(("key", "source", "recipient", "unit"), optional, strict=True)
        )
        return cls(tuple(distinct), own, arguments.text("purpose", purpose, 10_000), *texts)

    def pay(self, session: Session, *, happened: bool = False) -> list[ChargeRow]:
        """A charge to each budget. A refusal by one ends the transaction, and so undoes all."""
        accounts = [budgets.get(session, name) for name in self.budgets]
        for budget in accounts:
            if self.unit and budgets.plain(self.unit) != budgets.plain(budget.unit):
                raise InputError(
                    f'The budget "{budget.name}" protects each {budget.unit}, and this release '
                    f"each {self.unit}.\n  Different units are never added together. Use a budget "
                    "of the release's own unit."
                )
        paid = self._paid_before(session, accounts) or self._record(session, accounts, happened)
        if self.recipient:
            parties.receive(paid, self.recipient, happened=happened)
        return paid

    def _paid_before(self, session: Session, accounts: list[BudgetRow]) -> list[ChargeRow]:
        paid = [row for budget in accounts if (row := charges.with_key(session, budget, self.key))]
        if paid and {row.budget for row in charges.jointly(paid[0])} != set(accounts):
            raise InputError(f'The key "{self.key}" paid from another set of budgets.')
        if paid and (other := paid[0].entries[0].mechanism) != self.mechanism:
            raise InputError(f'The key "{self.key}" paid for another mechanism: {other}.')
        return paid

    def _record(
        self, session: Session, accounts: list[BudgetRow], happened: bool
    ) -> list[ChargeRow]:
        entries = [charges.Entry(self.mechanism.kind, self.mechanism)]
        details: dict[str, Any] = {"purpose": self.purpose, "key": self.key, "source": self.source}
        joint = new_token() if len(accounts) > 1 else None
        return [
            charges.record(session, budget, entries, happened=happened, joint=joint, **details)
            for budget in accounts
        ]
