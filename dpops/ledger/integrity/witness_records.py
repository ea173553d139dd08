"""What the witness is told of a link: all that decides what may be spent and what may ship.

Facts name rows by their names and never by their ids, which a restored ledger gives out again.
"""

import base64
from collections.abc import Sequence
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from dpops.accounting.mechanisms import to_json
from dpops.ledger.integrity import chain
from dpops.ledger.tables import (
    AllowanceRow,
    AmendmentRow,
    ApprovalRow,
    BudgetRow,
    ChargeRow,
    ClaimRow,
    GroupRow,
    KeyRow,
    LinkRow,
    MeasurementRow,
    ModelRow,
    OptOutRow,
    PolicyRow,
    ProjectRow,
    ReceiptRow,
    RecoveryRow,
)

# In the order in which they can be recorded again.
WITNESSED_TABLES: tuple[Any, ...] = (
    *(KeyRow, BudgetRow, ProjectRow, AmendmentRow, AllowanceRow, GroupRow, OptOutRow),
    *(ChargeRow, ClaimRow, ReceiptRow, MeasurementRow, ApprovalRow, PolicyRow, RecoveryRow),
)


def of_links(session: Session, links: Sequence[LinkRow]) -> list[dict[str, list[dict[str, Any]]]]:
    rows: dict[str, dict[int, Any]] = {}
    for table in WITNESSED_TABLES:
        ids = [id_ for link in links for id_ in link.rows.get(table.__tablename__, ())]
        rows[table.__tablename__] = {
            row.id: row
            for some in chain.batches(ids)
            for row in session.scalars(select(table).where(table.id.in_(some)))
        }
    return [
        {
            name: [_fact(session, rows[name][id_]) for id_ in ids if id_ in rows[name]]
            for name, ids in link.rows.items()
            if name in rows
        }
        for link in links
    ]


def _fact(session: Session, row: Any) -> dict[str, Any]:
    # What drift checks used is added up again from their charges.
    names = [c.name for c in row.__table__.columns if c.name not in ("id", "drift_used")]
    fact = {name: getattr(row, name) for name in names if not name.endswith("_id")}
    fact["at"] = row.at.isoformat()
    if "people" in fact:
        fact["people"] = base64.b64encode(fact["people"]).decode()
    if isinstance(row, ClaimRow | ReceiptRow):
        fact["charge"] = row.charge.token
    elif isinstance(row, MeasurementRow):
        fact["charge"] = session.get_one(ChargeRow, row.charge_id).token
        fact["model"] = session.get_one(ModelRow, row.model_id).digest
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
