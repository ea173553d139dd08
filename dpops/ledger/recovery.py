"""Recording again what a restored ledger has lost and its witness remembers.

Each fact is recorded only if the ledger lacks it, so any number of witnesses may be heard in turn.
"""

import base64
from datetime import datetime
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from dpops import arguments
from dpops.accounting.curve import Curve
from dpops.accounting.mechanisms import from_json
from dpops.errors import InputError
from dpops.ledger import budgets, charges, parties
from dpops.ledger.database import Database
from dpops.ledger.spend import ALL_BLOCKS
from dpops.ledger.tables import (
    AllowanceRow,
    AmendmentRow,
    BudgetRow,
    ChargeRow,
    EntryRow,
    GroupRow,
    KeyRow,
    OptOutRow,
    RecoveryRow,
)

_OF_A_BUDGET: dict[str, Any] = {
    table.__tablename__: table for table in (AmendmentRow, AllowanceRow, GroupRow, OptOutRow)
}


def recover(database: Database, *, name: str, reason: str) -> RecoveryRow:
    """Put on record who recovered the ledger and why, with the charges that it had lost."""
    name, reason = arguments.text("name", name), arguments.text("reason", reason, 10_000)
    witness = database.witness
    done = RecoveryRow(name=name, reason=reason, new_witness=not witness.file.exists(), charges=0)
    witness.start()
    with database.write(recovering=True) as session:
        seen = witness.last()
        if not done.new_witness and not (seen and witness.is_ahead(session, seen)):
            raise InputError("The ledger holds all that its witness has seen. Nothing was lost.")
        recovery = _Recovery(session)
        for link in witness.lost(session):
            for table, facts in link.items():
                for fact in facts:
                    recovery.record(table, {**fact, "at": datetime.fromisoformat(fact["at"])})
        done.charges = recovery.charges
        session.add(done)
    return done


class _Recovery:
    def __init__(self, session: Session) -> None:
        self.charges = 0
        self._session = session
        self._kept_groups = list(session.scalars(select(GroupRow)))
        # When each group that had to be put back was first made.
        self._lost_groups: dict[str, datetime] = {}

    def record(self, table: str, fact: dict[str, Any]) -> None:
        if "people" in fact:
            fact["people"] = base64.b64decode(fact["people"])
        if table == KeyRow.__tablename__:
            self._add(KeyRow, fact, fingerprint=fact["fingerprint"])
        elif table == BudgetRow.__tablename__:
            self._add(BudgetRow, fact, name=fact["name"])
        elif "charge" in fact:
            # A charge that is not there yet is in another machine's witness, which claims it.
            if charge := self._charge(fact["charge"]):
                if "party" in fact:
                    parties.receive([charge], fact["party"], happened=True)
                else:
                    charges.claim(charge)
        elif table == ChargeRow.__tablename__:
            self._record_charge(fact)
        else:
            budget = budgets.get(self._session, fact["budget"])
            added = self._add(_OF_A_BUDGET[table], {**fact, "budget": budget}, at=fact["at"])
            if added and table == GroupRow.__tablename__:
                self._lost_groups[fact["name"]] = fact["at"]

    def _add(self, table: Any, fields: dict[str, Any], **same: Any) -> bool:
        if missing := not self._session.scalar(select(table.id).filter_by(**same)):
            self._session.add(table(**fields))
        return missing

    def _charge(self, token: str) -> ChargeRow | None:
        return self._session.scalar(select(ChargeRow).filter_by(token=token))

    def _record_charge(self, fact: dict[str, Any]) -> None:
        if self._charge(fact["token"]):
            return
        budget = budgets.get(self._session, fact.pop("budget"))
        # A budget that was made again under its old name sorts people into other blocks.
        same_blocks = fact.pop("salt") == budget.salt
        entries = [
            EntryRow(
                name=entry["name"],
                block=entry["block"] if same_blocks else ALL_BLOCKS,
                mechanism=from_json(entry["mechanism"]),
                curve=Curve(tuple(entry["curve"]["costs"]), entry["curve"]["delta"]),
            )
            for entry in fact["entries"]
        ]
        # dpops's own keys promise a stored result, and the result is lost.
        keeps_key = not fact["note"] and not charges.with_key(self._session, budget, fact["key"])
        changes = {
            "entries": entries,
            "groups": self._groups(budget, fact["groups"]) if same_blocks else None,
            "key": fact["key"] if keeps_key else None,
            "note": f"Recovered {fact['stage'] or 'release'} charge",
            "stage": None,
        }
        charge = ChargeRow(budget=budget, **fact | changes)
        charges.enter(self._session, charge)
        charges.claim(charge)
        self.charges += 1

    def _groups(self, budget: BudgetRow, named: list[str] | None) -> list[str] | None:
        """People of a lost group may have been taken for new since, and be in a later one too."""
        if named is None or not set(named) <= {group.name for group in budget.groups}:
            return None
        lost = [self._lost_groups[name] for name in named if name in self._lost_groups]
        later = [g for g in self._kept_groups if g.budget is budget and lost and g.at > min(lost)]
        return sorted({*named, *(group.name for group in later)})
