"""What each party has received from a budget, and what sets of parties would know together."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

from sqlalchemy import select
from sqlalchemy.orm import Session, selectinload

from dpops.errors import InputError
from dpops.ledger import parties
from dpops.ledger.parties import NOTHING, Received
from dpops.ledger.tables import BudgetRow, ChargeRow
from dpops.monitoring.budget_history import BudgetDecision

# Up to this many parties, every set of them is listed.
FEW = 4


@dataclass(frozen=True)
class FromSource:
    source: str | None
    epsilon: float


@dataclass(frozen=True)
class Party:
    """`used` is the share of the allowance that is gone, and alone decides what still fits."""

    name: str
    by_source: list[FromSource]
    epsilon: float
    allowance: float | None
    used: float | None
    past_allowance: bool
    decisions: list[BudgetDecision]


@dataclass(frozen=True)
class Coalition:
    parties: tuple[str, ...]
    epsilon: float


@dataclass(frozen=True)
class PartyTable:
    """Each ε is at the budget's δ and the best order, or a sum of pure ε's if that is lower."""

    budget: str
    epsilon_limit: float
    delta: float
    sources: list[str | None]
    parties: list[Party]
    together: list[Coalition]


def table(session: Session, budget: BudgetRow, asked: Sequence[str] = ()) -> PartyTable:
    """`asked` is one more set, and comes first. A party unknown to this budget adds nothing."""
    names, received = parties.names(budget), _Received(session, budget)
    sets = _usual_sets(names)
    if asked:
        chosen = tuple(sorted({parties.named(budget, party) for party in asked}))
        sets = [chosen, *(other for other in sets if other != chosen)]
    return PartyTable(
        budget=budget.name,
        epsilon_limit=budget.epsilon,
        delta=budget.delta,
        sources=received.sources,
        parties=[_party(budget, name, received) for name in names],
        together=[Coalition(each, received.by(each).epsilon(budget.delta)) for each in sets],
    )


def check_known(asked: Sequence[str], among: Sequence[BudgetRow]) -> None:
    """A misspelt name would make its set seem to know less than it does."""
    for party in asked:
        if not any(parties.named(budget, party) in parties.names(budget) for budget in among):
            known = sorted({f'"{name}"' for budget in among for name in parties.names(budget)})
            raise InputError(f'No party is named "{party}". Known: {", ".join(known) or "none"}.')


class _Received:
    """Sums of the charges that have the same source and recipients, so each is in one sum."""

    def __init__(self, session: Session, budget: BudgetRow) -> None:
        query = select(ChargeRow).filter_by(budget_id=budget.id).where(ChargeRow.receipts.any())
        alike = defaultdict(list)
        for charge in session.scalars(query.options(selectinload(ChargeRow.receipts))):
            alike[charge.source, frozenset(row.party for row in charge.receipts)].append(charge)
        self._sums = [(*key, NOTHING.plus(paid)) for key, paid in alike.items()]
        self.sources = sorted({source for source, _ in alike}, key=lambda s: (s is None, s))

    def by(self, names: Iterable[str], sources: Sequence[str | None] | None = None) -> Received:
        chosen = (
            total
            for source, recipients, total in self._sums
            if not recipients.isdisjoint(names) and (sources is None or source in sources)
        )
        return sum(chosen, NOTHING)


def _party(budget: BudgetRow, name: str, received: _Received) -> Party:
    spend, limit = received.by([name]), parties.allowance(budget, name)
    return Party(
        name=name,
        by_source=[
            FromSource(source, received.by([name], [source]).epsilon(budget.delta))
            for source in received.sources
        ],
        epsilon=spend.epsilon(budget.delta),
        allowance=limit.epsilon if limit else None,
        used=spend.used(limit) if limit else None,
        past_allowance=limit is None or not spend.within(limit),
        decisions=[
            BudgetDecision(row.at, row.name, row.reason, row.epsilon)
            for row in budget.allowances
            if row.party == name
        ],
    )


def _usual_sets(names: Sequence[str]) -> list[tuple[str, ...]]:
    sizes = range(len(names), 1, -1) if len(names) <= FEW else (len(names), 2)
    return [each for size in sizes for each in combinations(names, size)]
