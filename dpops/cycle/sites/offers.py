"""What a coordinator offers its sites for one stage of a paid cycle."""

import hashlib
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from sqlalchemy import select
from sqlalchemy.orm import Session

from dpops.accounting.mechanisms.sites import DistributedSkellam
from dpops.cycle.allocation import CyclePlan, cycle_part
from dpops.cycle.sites.messages import Mechanisms, Task
from dpops.cycle.sites.terms import sites_of, terms_of
from dpops.ledger import charges
from dpops.ledger.charges import Entry
from dpops.ledger.tables import ChargeRow, EntryRow
from dpops.project.project import Project


@dataclass(frozen=True)
class StagePlan:
    """A stage's task and its mechanisms, as in an `Offer`. `stage` is unique to the stage."""

    task: Task
    mechanisms: Mechanisms
    later: Mechanisms
    cycle: tuple[str, str] | None
    stage: str

    @classmethod
    def of_probe(cls, task: Task, plan: CyclePlan, contents: str | None) -> "StagePlan":
        return cls(task, named(plan.probe), named(plan.train + plan.measure), None, str(contents))

    @classmethod
    def of_charge(cls, session: Session, project: Project, task: Task, token: str) -> "StagePlan":
        """The charge's mechanisms, for today's sites.

        If the project now plans smaller cycles, they get that much more noise. This is how a paid
        cycle can still end when its sites have no room for all of it.
        """
        charge = session.scalars(select(ChargeRow).filter_by(token=token)).one()
        cycle, budget, sites = charge.cycle, charge.budget, sites_of(project)
        assert cycle
        paid = charges.paid_for(cycle.charges).used(budget.limit)
        more = math.sqrt(max(1, paid / cycle_part(project, budget.drift_share)))

        def mechanisms(stage: str) -> Mechanisms:
            return {
                name: sites.distributed(replace(own, noise_multiplier=own.noise_multiplier * more))
                for name, own in named(cycle.charge_for(stage).entries).items()
            }

        later = mechanisms("measure") if task.kind == "train" else {}
        named_by = cycle.charge_for("train").token, cycle.key
        return cls(task, mechanisms(task.kind), later, named_by, token)

    def identity(self, project: Project) -> str:
        """It covers all that decides which sums the stage asks for."""
        rest = repr(
            (sorted(terms_of(project).items()), self.mechanisms, self.task.model_dump_json())
        )
        return "".join(
            hashlib.sha256(text.encode()).hexdigest()[:32] for text in (self.stage, rest)
        )


def named(entries: Iterable[Entry | EntryRow]) -> Mechanisms:
    return {e.name: e.mechanism for e in entries if isinstance(e.mechanism, DistributedSkellam)}
