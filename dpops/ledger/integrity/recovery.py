"""Recording again what a restored ledger has lost and its witness remembers.

Each fact is recorded only if the ledger lacks it, so any number of witnesses may be heard in turn,
and each more than once.
"""

import base64
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from dpops import arguments
from dpops.accounting.curve import Curve
from dpops.accounting.mechanisms import from_json
from dpops.errors import InputError, LedgerError
from dpops.ledger import budgets, charges, claims, models, parties
from dpops.ledger.blocks import ALL_BLOCKS
from dpops.ledger.database import Database
from dpops.ledger.integrity import witness_records
from dpops.ledger.integrity.verification import examine
from dpops.ledger.integrity.witness import LOCATION
from dpops.ledger.tables import (
    AllowanceRow,
    AmendmentRow,
    ApprovalRow,
    BudgetRow,
    ChargeRow,
    ClaimRow,
    EntryRow,
    KeyRow,
    MeasurementRow,
    PolicyRow,
    ProjectRow,
    ReceiptRow,
    RecoveryRow,
)

Fact = dict[str, Any]
_OF_A_CALLER = "Recovered release charge"
_TERMS = (
    "first_epsilon",
    "first_delta",
    "first_delta_aside",
    "renyi_order",
    "holdout_share",
    "renews",
)
_GAP = (
    "this witness cannot tell of all that may be lost. Recover on the ledger's other machines, "
    "then here again, and record what none of them saw with `dpops spend --happened`."
)
_UNWITNESSED_DECISIONS = (
    "version 0.1.0 did not tell the witness of [gate] policies or of rejections. The next run "
    "records [gate] as it finds it, so check it first, and repeat any rejection."
)
_EDITED = "The ledger was edited or damaged. Restore a backup from before that, then recover."


@dataclass(frozen=True)
class Recovered:
    """`gaps` says what could not be brought back from this witness."""

    charges: int
    new_witness: bool
    gaps: tuple[str, ...]


def recover(database: Database, *, name: str, reason: str) -> Recovered:
    """Put on record who recovered the ledger and why, with the charges that it had lost."""
    name, reason = arguments.text("name", name), arguments.text("reason", reason, 10_000)
    witness = database.witness
    with database.write(recovering=True) as session:
        if not examine(session, None, None).ok:
            raise LedgerError(_EDITED)
        seen, recovery = witness.last(), _Recovery(session)
        recovery.replay(witness.lost(session))
        if seen and not witness.is_ahead(session, seen) and not recovery.added:
            raise InputError("The ledger holds all that its witness has seen. Nothing was lost.")
        done = Recovered(recovery.charges, seen is None, tuple(sorted(recovery.gaps)))
        session.add(
            RecoveryRow(
                name=name, reason=reason, charges=done.charges, new_witness=done.new_witness
            )
        )
    return done


class _Recovery:
    def __init__(self, session: Session) -> None:
        self.charges, self.added = 0, False
        self.gaps: set[str] = set()
        self._session = session
        self._used_twice: list[tuple[ChargeRow, ChargeRow]] = []

    def replay(self, links: Iterable[dict[str, list[Fact]] | None]) -> None:
        records: dict[str, dict[object, Fact]] = defaultdict(dict)
        for link in links:
            if link is None:
                self.gaps.add(_GAP)
            elif LOCATION not in link:
                self.gaps.add(_UNWITNESSED_DECISIONS)
            for name, its_facts in (link or {}).items():
                # Of a charge that was recovered before, the later telling knows all of its groups.
                records[name].update({fact.get("token", id(fact)): fact for fact in its_facts})
        for table in witness_records.WITNESSED_TABLES:
            for fact in records[table.__tablename__].values():
                self._record(table, {**fact, "at": datetime.fromisoformat(fact["at"])})
        # Only now, as a link tells of receipts after claims.
        for first, second in self._used_twice:
            for receipt in first.receipts:
                parties.receive([second], receipt.party, happened=True)

    def _record(self, table: Any, fact: Fact) -> None:
        if table is KeyRow:
            self._add(KeyRow, fact, "fingerprint")
        elif table is BudgetRow:
            self._record_budget(fact)
        elif table in (ClaimRow, ReceiptRow):
            self._record_use(fact)
        elif table is MeasurementRow:
            self._record_measurement(fact)
        elif table in (ApprovalRow, PolicyRow):
            self._record_decision(table, fact)
        elif table is RecoveryRow:
            self._add(table, fact, "at")
        elif (budget := budgets.find(self._session, fact["budget"])) is None:
            self.gaps.add(_GAP)
        elif table is ChargeRow:
            self._record_charge(budget, fact)
        elif table is ProjectRow:
            self._add(table, {**fact, "budget": budget}, "name")
        else:
            self._record_term(table, budget, fact)

    def _add(self, table: Any, fields: Fact, *identifying: str) -> bool:
        same = {name: fields[name] for name in identifying}
        if missing := not self._session.scalar(select(table.id).filter_by(**same)):
            self._session.add(table(**fields))
            self._session.flush()
            self.added = True
        return missing

    def _record_budget(self, fact: Fact) -> None:
        if self._add(BudgetRow, fact, "name"):
            return
        budget = budgets.get(self._session, fact["name"])
        if budget.salt != fact["salt"]:
            self.gaps.add(
                f'the budget "{budget.name}" was made again after the restore. Its lost charges '
                "now count for everyone in it, and its opt-outs must be listed again."
            )
        elif any(getattr(budget, term) != fact[term] for term in _TERMS):
            raise LedgerError(_EDITED)

    def _record_term(self, table: Any, budget: BudgetRow, fact: Fact) -> None:
        again: Any = None
        if table is AllowanceRow:
            again = next((a for a in reversed(budget.allowances) if a.party == fact["party"]), None)
        elif table is AmendmentRow and fact["purposes"]:
            again = next((a for a in reversed(budget.amendments) if a.purposes), None)
        elif table is AmendmentRow and not (fact["epsilon"] or fact["delta"]):
            again = next((a for a in reversed(budget.amendments) if a.is_rationale), None)
        if "people" in fact:
            fact["people"] = base64.b64decode(fact["people"])
        if self._add(table, {**fact, "budget": budget}, "budget", "at"):
            self._repeat_if_later(again, fact)

    def _record_decision(self, table: Any, fact: Fact) -> None:
        """An approval, a rejection or a policy."""
        about = ("project", "digest") if table is ApprovalRow else ("project",)
        query = select(table).filter_by(**{name: fact[name] for name in about}).order_by(table.id)
        held = self._session.scalars(query).all()
        if self._add(table, fact, *about, "at"):
            last_of_each = {budgets.plain(getattr(row, "name", "")): row for row in held}
            self._repeat_if_later(last_of_each.get(budgets.plain(fact.get("name", ""))), fact)

    def _repeat_if_later(self, row: Any, fact: Fact) -> None:
        """The last row decides, so a later decision is repeated after an older one's return."""
        if row and row.at > fact["at"]:
            self._session.add(type(row)(**{name: getattr(row, name) for name in fact}))

    def _record_measurement(self, fact: Fact) -> None:
        """Otherwise a model that failed an audit after the backup would pass the gate again."""
        model, charge = (
            models.with_digest(self._session, fact["model"]),
            self._charge(fact["charge"]),
        )
        if model and charge:
            figures = {name: fact[name] for name in ("at", "figures", "profile")}
            row = {"model_id": model.id, "charge_id": charge.id, **figures}
            self._add(MeasurementRow, row, "charge_id")

    def _charge(self, token: str) -> ChargeRow | None:
        return self._session.scalar(select(ChargeRow).filter_by(token=token))

    def _record_use(self, fact: Fact) -> None:
        if (charge := self._charge(fact["charge"])) is None:
            self.gaps.add(_GAP)
        elif "party" in fact:
            before = len(charge.receipts)
            parties.receive([charge], fact["party"], happened=True)
            self.added |= len(charge.receipts) > before
        elif claims.claim_as(charge, fact["result"]):
            self.added = True
        elif fact["result"] and charge.claim and charge.claim.result not in (None, fact["result"]):
            self._record_second_result(charge, fact["result"])

    def _record_second_result(self, charge: ChargeRow, result: str) -> None:
        """A machine that knew nothing of the restore has used the charge again."""
        if self._charge(token := f"{charge.token}-{result}"):
            return
        entries = [
            EntryRow(name=e.name, block=e.block, mechanism=e.mechanism, curve=e.curve)
            for e in charge.entries
        ]
        same = {name: getattr(charge, name) for name in ("budget", "purpose", "source", "groups")}
        note = "Recovered second result of one charge"
        second = ChargeRow(token=token, entries=entries, note=note, happened=True, **same)
        self._insert(second)
        self._used_twice.append((charge, second))

    def _insert(self, charge: ChargeRow) -> None:
        charges.insert(self._session, charge)
        claims.claim_as(charge, None)
        self.charges, self.added = self.charges + 1, True

    def _record_charge(self, budget: BudgetRow, fact: Fact) -> None:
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
        if kept := self._charge(fact["token"]):
            # Or a recovery would make an edited entry, under a rewritten chain, pass `verify`.
            if kept.budget is not budget or _costs(kept.entries) != _costs(entries):
                raise LedgerError(_EDITED)
            return
        # dpops's own keys promise a stored result, and the result is lost.
        own = fact["note"] not in (None, _OF_A_CALLER)
        free = not charges.with_key(self._session, budget, fact["key"])
        note = f"Recovered {fact['stage']} charge" if fact["stage"] else fact["note"]
        changes = {
            "budget": budget,
            "entries": entries,
            "groups": self._groups(budget, fact["groups"]) if same_blocks else None,
            "key": fact["key"] if free and not own else None,
            "note": note or _OF_A_CALLER,
            "stage": None,
        }
        self._insert(charge := ChargeRow(**fact | changes))
        if charge.note == "Recovered drift charge":
            share = charges.paid_for([charge]).used(budget.limit)
            budgets.use_drift_share(budget, charge.groups, share)

    def _groups(self, budget: BudgetRow, named: list[str] | None) -> list[str] | None:
        """People of a lost group may have been taken for new since, and be in a later one too.

        Such a group was made after the lost one, yet stands before it in the ledger.
        """
        if named is None:
            return None
        if not set(named) <= {group.name for group in budget.groups}:
            self.gaps.add(_GAP)
            return None
        read = [group for group in budget.groups if group.name in named]
        later = [g for g in budget.groups if any(g.id < r.id and g.at > r.at for r in read)]
        return [*(group.name for group in later if group.name not in named), *named]


def _costs(entries: list[EntryRow]) -> list[Curve]:
    return [entry.curve for entry in entries]
