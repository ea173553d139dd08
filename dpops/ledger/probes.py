"""Finds the probes of deliveries among a budget's charges.

A probe that passed is a charge of the cycle that it let through. One that refused belongs to no
cycle, and its note says why. Keys name the project and the delivery.
"""

import json
from collections import defaultdict

from sqlalchemy import select
from sqlalchemy.orm import Session, aliased

from dpops.ledger.tables import BudgetRow, ChargeRow, CycleRow, ModelRow

STAGE = "probe"
# The note on the training charge of a cycle that was told to go without its probe.
OVERRIDDEN = "Probe overridden"


def of_project(session: Session, budget: BudgetRow, project: str) -> list[ChargeRow]:
    """The project's probes, newest first."""
    query = select(ChargeRow).filter_by(budget_id=budget.id, stage=STAGE)
    found = session.scalars(query.order_by(ChargeRow.id.desc()))
    return [charge for charge in found if (charge.key or "").startswith(f"{STAGE} {project} ")]


def reasons(refused: ChargeRow) -> tuple[str, ...]:
    """Why a probe refused its delivery. Its note holds the reasons as a JSON list."""
    return tuple(json.loads(refused.note or "[]"))


def overridden_by(training: ChargeRow, model: ModelRow | None) -> str | None:
    """Who had a cycle paid for, or its model trained, on data that no probe had passed."""
    if training.cycle and training.note == OVERRIDDEN:
        return training.cycle.started_by or "an unknown user"
    return model.card.get("probe_overridden_by") if model else None


def refusals_since(probes: list[ChargeRow], cycle: CycleRow | None) -> list[ChargeRow]:
    """Those of a project's probes that refused a delivery after its last cycle was charged."""
    start = cycle.charges[0].id if cycle else 0
    return [charge for charge in probes if charge.cycle_id is None and charge.id > start]


def unsettled(session: Session, budget: BudgetRow | None = None) -> dict[int, float]:
    """The share of each budget, by id, that refused probes have taken from its next cycle."""
    later = aliased(ChargeRow)
    settled = select(later.id).where(
        later.budget_id == ChargeRow.budget_id, later.id > ChargeRow.id, later.cycle_id.is_not(None)
    )
    query = select(ChargeRow).filter_by(stage=STAGE, cycle_id=None).where(~settled.exists())
    shares: dict[int, float] = defaultdict(float)
    for charge in session.scalars(query.filter_by(budget_id=budget.id) if budget else query):
        shares[charge.budget_id] += sum(charge.budget.limit.share(e.curve) for e in charge.entries)
    return shares


def behind(session: Session, token: str) -> list[int]:
    """The ids of the probes that decided whether a cycle was charged, and with what noise."""
    own = session.scalars(select(ChargeRow).filter_by(token=token)).one()
    earlier = select(ChargeRow.id).filter_by(budget_id=own.budget_id).where(ChargeRow.id < own.id)
    last_cycle = earlier.where(ChargeRow.cycle_id.is_not(None)).order_by(ChargeRow.id.desc())
    since = ChargeRow.id > (session.scalar(last_cycle.limit(1)) or 0)
    passed = [c.id for c in own.cycle.charges if c.stage == STAGE] if own.cycle else []
    if own.cycle and not passed and own.note != OVERRIDDEN:
        # It may have reused the answer of any of these.
        earlier_probes = of_project(session, own.budget, own.cycle.project)
        passed = [charge.id for charge in earlier_probes if charge.cycle_id]
    return [*session.scalars(earlier.where(since, ChargeRow.stage == STAGE)), *passed]
