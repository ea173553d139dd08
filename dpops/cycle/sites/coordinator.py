"""Has the sites do the part of each stage that reads rows."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property, partial

from sqlalchemy import select

from dpops.accounting.mechanisms.sites import DistributedSkellam
from dpops.cycle.allocation import CyclePlan
from dpops.cycle.check import record_refusal
from dpops.cycle.context import StageContext
from dpops.cycle.inputs import CheckedInputs
from dpops.cycle.lookup import deployed_reference
from dpops.cycle.measurements import Measurements
from dpops.cycle.probe import ProbeInputs
from dpops.cycle.result import CycleResult
from dpops.cycle.sites import link, results, tasks
from dpops.cycle.sites.attendance import Attendance, SitesExhausted
from dpops.cycle.sites.checks import with_checks_of_sites
from dpops.cycle.sites.coordinator_sums import CoordinatorSums
from dpops.cycle.sites.messages import (
    Inspect,
    Lacking,
    Measuring,
    Mechanisms,
    Notice,
    Offer,
    Probing,
    Recall,
    Recalled,
    SentModel,
    Task,
    Training,
)
from dpops.cycle.sites.terms import sites_of, terms_of
from dpops.gate.verdict import Reason
from dpops.learners.base import FitResult, StoredModel
from dpops.ledger import cycles, drifts
from dpops.ledger.charges import Entry
from dpops.ledger.spending import ChargeSnapshot
from dpops.ledger.stored_results import Check
from dpops.ledger.tables import ChargeRow, EntryRow
from dpops.measure.probe_bins import ProbeBins
from dpops.noise.shared import SharedNoise
from dpops.project.schema import Schema
from dpops.targets import project_target


def coordinate(stage: Callable[[StageContext], CycleResult], context: StageContext) -> CycleResult:
    """Run a stage with the sites, and tell them how it ended."""
    with ExitStack() as stack:
        coordinator = Coordinator(context, stack)
        try:
            result = stage(replace(context, coordinator=coordinator))
        except SitesExhausted as refusal:
            with context.database.write() as session:
                reason = Reason("exhausted", str(refusal))
                result = record_refusal(session, context.project, context.key, reason)
        coordinator.announce(result)
    return replace(result, notes=(*result.notes, *coordinator.notes))


class Coordinator:
    """One stage's dealings with the sites. It listens for them only once it needs them."""

    def __init__(self, context: StageContext, stack: ExitStack) -> None:
        self._context, self._project, self._stack = context, context.project, stack
        self._sites, self._terms = sites_of(context.project), terms_of(context.project)
        self._answering: Collection[str] = ()
        self._ready: Collection[str] = ()
        self.notes: tuple[str, ...] = ()

    @cached_property
    def _link(self) -> link.Link:
        return self._stack.enter_context(link.open_link(self._project))

    def inspect(self, schema: Schema, plan: CyclePlan) -> CheckedInputs:
        """Run the free checks, here and at every site."""
        project_target(self._project).check()
        notes = tuple(self._context.learner.check(schema))
        request = Inspect(terms=self._terms, table_schema=schema, mechanisms=_named(plan.entries))
        present = self._link.wait_for(self._sites.names)
        found = self._call(self._sites.names, present, request)
        refusal = found.shortfall()
        return CheckedInputs(notes, found.contents, None, None, str(refusal) if refusal else None)

    def probe(self, schema: Schema, plan: CyclePlan, contents: str | None) -> ProbeInputs:
        with self._context.database.read() as session:
            reference = deployed_reference(session, self._project.name)
        task, later = Probing(table_schema=schema), _named(plan.train + plan.measure)
        sums, noise, _ = self._begin(task, _named(plan.probe), later, self._ready, None, contents)
        counts = (bins := ProbeBins.of_nobody(schema, reference)).counted(noise, None)
        self._finish(sums)
        return ProbeInputs(schema, bins, None, reference.people if reference else None, counts)

    def train(
        self, charge: ChargeSnapshot, schema: Schema, parent: StoredModel | None
    ) -> tuple[FitResult, str | None]:
        """Return the model, and the keyed hashes of the rows that it was trained on."""
        task = Training(table_schema=schema, parent=SentModel.of(parent) if parent else None)
        cycle, paid = self._cycle_of(charge)
        sums, noise, contents = self._begin(
            task, paid["train"], paid["measure"], self._sites.names, cycle
        )
        progress = partial(self._context.progress, "train")
        fitted = tasks.train(self._project, task, tasks.nobody(schema), noise, progress)
        audit = with_checks_of_sites(fitted.audit, self._finish(sums))
        card = fitted.model.card.model_copy(update={"sites": tuple(sums.sites)})
        return replace(fitted, model=replace(fitted.model, card=card), audit=audit), contents

    def measure(
        self, charge: ChargeSnapshot, model: StoredModel, delta: float
    ) -> tuple[Measurements, bool]:
        """Measure at the sites that trained the model. Also return whether their rows changed."""
        with self._context.database.read() as session:
            current = cycles.current_deployment(session, self._project.name)
            profile = drifts.load_profile(current.model) if current else None
            serving = StoredModel.from_row(current.model) if current and profile else None
        task = Measuring(
            candidate=SentModel.of(model),
            serving=SentModel.of(serving) if serving else None,
            profile=profile,
            delta=delta,
        )
        cycle, paid = self._cycle_of(charge)
        sums, noise, contents = self._begin(
            task, paid["measure"], {}, model.card.sites or (), cycle
        )
        measured = tasks.measure(self._project, task, tasks.nobody(task.table_schema), noise)
        self._finish(sums)
        same = contents and set(contents.split()) <= set((model.card.contents or "").split())
        return measured, not same

    def announce(self, result: CycleResult) -> None:
        """Tell the sites that are connected, and give each the results that it lacks."""
        if not self._answering:
            return
        with self._context.database.read() as session:
            notice = Notice(text=results.describe(session, self._project, result))
        replies = self._link.ask(dict.fromkeys(self._answering, notice))
        lacking = {name: r.tokens for name, r in replies.items() if isinstance(r, Lacking)}
        for token in dict.fromkeys(token for tokens in lacking.values() for token in tokens):
            with self._context.database.read() as session:
                sent = results.find(session, self._project, token)
            if sent:
                self._link.ask({name: sent for name in lacking if token in lacking[name]})

    def _call(
        self, invited: Collection[str], present: Collection[str], request: Inspect | Offer
    ) -> Attendance:
        found = Attendance(self._sites, invited, self._link.ask(dict.fromkeys(present, request)))
        self._answering, self._ready = {*self._answering, *found.replies}, found.ready
        self.notes += found.notes if found.enough else ()
        return found

    def _begin(
        self,
        task: Task,
        mechanisms: Mechanisms,
        later: Mechanisms,
        invited: Collection[str],
        cycle: tuple[str, str] | None,
        probed: str | None = None,
    ) -> tuple[CoordinatorSums, SharedNoise, str | None]:
        """Offer a stage. Its identity covers all that decides which sums it asks for."""
        named = repr((cycle, probed, sorted(self._terms.items()), mechanisms))
        identity = hashlib.sha256((named + task.model_dump_json()).encode()).hexdigest()
        present = self._link.wait_for(invited)
        recalled = self._link.ask(dict.fromkeys(present, Recall(identity=identity)))
        kept = (reply.totals for reply in recalled.values() if isinstance(reply, Recalled))
        offer = Offer(
            terms=self._terms,
            identity=identity,
            cycle=cycle,
            task=task,
            mechanisms=mechanisms,
            later=later,
            totals=max(kept, key=len, default=[]),
        )
        found = self._call(invited, recalled, offer)
        if refusal := found.shortfall():
            raise refusal
        sums = CoordinatorSums(self._link, offer, found.ready)
        return sums, SharedNoise(mechanisms, sums), found.contents

    def _finish(self, sums: CoordinatorSums) -> Mapping[str, list[Check]]:
        checks = sums.finish(self._sites.needed)
        lost = [name for name in self._ready if name not in sums.sites]
        self.notes += tuple(f'Left out: the site "{name}" dropped out midway.' for name in lost)
        self._answering = set(self._answering).difference(lost)
        return checks

    def _cycle_of(self, charge: ChargeSnapshot) -> tuple[tuple[str, str], dict[str, Mechanisms]]:
        """The token and the key of the charge's cycle, and what each of its stages paid for."""
        with self._context.database.read() as session:
            cycle = session.scalars(select(ChargeRow).filter_by(token=charge.token)).one().cycle
            assert cycle
            paid = {name: _named(cycle.charge_for(name).entries) for name in ("train", "measure")}
            return (cycle.charge_for("train").token, cycle.key), paid


def _named(entries: Iterable[Entry | EntryRow]) -> Mechanisms:
    return {e.name: e.mechanism for e in entries if isinstance(e.mechanism, DistributedSkellam)}
