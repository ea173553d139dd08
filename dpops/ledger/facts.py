"""What the witness is told of a link: all that decides what may still be spent, and on whom.

Facts name rows by their names and never by their ids, which a restored ledger gives out again.
"""

import base64
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from dpops.accounting.mechanisms import to_json
from dpops.ledger import chain
from dpops.ledger.tables import (
    AllowanceRow,
    AmendmentRow,
    BudgetRow,
    ChargeRow,
    ClaimRow,
    GroupRow,
    KeyRow,
    LinkRow,
    OptOutRow,
    ReceiptRow,
)

# In the order in which they can be recorded again.
_TOLD = (
    *(KeyRow, BudgetRow, AmendmentRow, AllowanceRow, GroupRow, OptOutRow),
    *(ChargeRow, ClaimRow, ReceiptRow),
)


def of_link(session: Session, link: LinkRow) -> dict[str, list[dict[str, Any]]]:
    return {
        table.__tablename__: [
            _fact(row)
            for some in chain.batches(ids)
            for row in session.scalars(select(table).where(table.id.in_(some)).order_by(table.id))
        ]
        for table in _TOLD
        if (ids := link.rows.get(table.__tablename__))
    }


def _fact(row: Any) -> dict[str, Any]:
    names = [name for name in row.__table__.columns.keys() if not name.endswith("_id")]  # noqa: SIM118
    fact = {name: getattr(row, name) for name in names if name != "id"}
    fact["at"] = row.at.isoformat()
    if "people" in fact:
        fact["people"] = base64.b64encode(fact["people"]).decode()
    if isinstance(row, ClaimRow | ReceiptRow):
        fact["charge"] = row.charge.token
    elif hasattr(row, "budget"):
        fact["budget"] = row.budget.name
    if isinstance(row, ChargeRow):
        fact["salt"] = row.budget.salt
        fact["entries"] = [
            {
                "name": entry.name,
                "block": entry.block,
                "mechanism": to_json(entry.mechanism),
                "curve": vars(entry.curve),
            }
            for entry in row.entries
        ]
    return fact
