"""How a site pays: for a few sums at a time, each charge claimed before the first of them."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace

from sqlalchemy.orm import Session

from dpops.accounting.mechanisms.sites import MOST_NOISE, DistributedSkellam
from dpops.cycle.allocation import plan_cycle, uses_blocks
from dpops.cycle.context import StageContext
from dpops.cycle.sites import results, tasks
from dpops.cycle.sites.messages import Mechanisms, Offer
from dpops.cycle.sites.terms import sites_of
from dpops.errors import InputError
from dpops.ledger import budgets, charges, parties
from dpops.ledger.charges import Entry
from dpops.ledger.spending import record_claimed
from dpops.ledger.tables import BudgetRow, new_token
from dpops.project import lock
from dpops.project.project import Project

# Sums that are paid for and not yet made, by the stage's identity, their name and their noise.
Balances = Counter[tuple[str, str, float]]
_ROUNDING = 1e-9


class TooCostly(InputError):
    """A plan costs a site more than one of its own cycles may."""


def admit(
    session: Session, project: Project, mechanisms: Mechanisms, paid: Mapping[str, float]
) -> None:
    """Raise unless the site's budget and allowances can pay for what is left of these mechanisms.

    Args:
        paid: The `precision` of each that needs no more paying.
    """
    budget, sites = lock.load_budget(session, project), sites_of(project)
    budgets.check_purpose(budget, project.settings.purpose)
    blocks = _blocks(project, budget)
    for name, mechanism in mechanisms.items():
        too_noisy = mechanism.site_noise * mechanism.scale > MOST_NOISE
        if name not in blocks or mechanism != sites.distributed(mechanism) or too_noisy:
            raise InputError(f'The plan has a sum, "{name}", that this project would not make.')
    whole = [Entry(name, mechanism, blocks[name]) for name, mechanism in mechanisms.items()]
    most = budgets.for_cycles(budget.drift_share, budget.renews) / project.settings.budget.cycles
    if (share := charges.cost_of(whole).used(budget.limit)) > most:
        raise TooCostly(
            f"The coordinator's cycle would take {charges.percent(share)} of the budget \""
            f'{budget.name}", and [budget] has cycles = {project.settings.budget.cycles}.\n'
            "  Lower that, or have the coordinator plan more cycles or a lower limit."
        )
    left = []
    for name, mechanism in mechanisms.items():
        if (part := 1 - paid.get(name, 0) / tasks.precision(mechanism)) > _ROUNDING:
            rest = replace(mechanism, noise_multiplier=mechanism.noise_multiplier / part**0.5)
            left.append(Entry(name, rest, blocks[name]))
    charges.admit_cycle(budget, left)
    for party in sites.other_parties:
        parties.admit(budget, party, left)


def already_paid(offer: Offer, balances: Balances) -> dict[str, float]:
    """The `precision` of each of an offer's mechanisms that earlier attempts have dealt with."""
    own = [(name, noise, n) for (of, name, noise), n in balances.items() if of == offer.identity]
    paid: dict[str, float] = defaultdict(float)
    for name, noise, count in [*own, *((t.name, t.noise, 1) for t in offer.totals)]:
        paid[_whole(name)] += count / noise**2
    return paid


def pay(
    context: StageContext, offer: Offer, balances: Balances, name: str, coming: DistributedSkellam
) -> None:
    """Use up one paid sum, and first pay for an instalment of the `coming` ones if none is left."""
    project, key = context.project, (offer.identity, name, coming.noise_multiplier)
    if balances[key] < 1:
        fitting = min(coming.count, tasks.instalment_of(offer) * coming.noise_multiplier**2)
        mechanism = replace(coming, count=max(1, math.floor(fitting)))
        with context.database.write() as session:
            budget = lock.load_budget(session, project)
            entry = Entry(name, mechanism, _blocks(project, budget)[_whole(name)])
            details = project.charge_details | {"key": results.key_prefix(project) + new_token()}
            if offer.cycle:
                details["cycle"] = results.site_cycle(session, project, budget, *offer.cycle)
            else:
                details["note"] = f"Probe of the sites' {name.removeprefix('probe_')}"
            charge = record_claimed(session, budget, [entry], **details | {"stage": "sums"})
            for party in sites_of(project).other_parties:
                parties.receive([charge], party)
        balances[key] += mechanism.count
    balances[key] -= 1


def _whole(name: str) -> str:
    """The mechanism that a sum belongs to. A part of one is named like "calibration ranks"."""
    return name.partition(" ")[0]


def _blocks(project: Project, budget: BudgetRow) -> dict[str, str]:
    """The block that each mechanism reads, by the site's own plan and never the coordinator's."""
    blocks = uses_blocks(project, budget)
    plan = plan_cycle(project, budget.limit, blocks=blocks, ranges=1, compared=True, probed=True)
    return {entry.name: entry.block for entry in plan.entries}
