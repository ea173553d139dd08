"""Has the sites do the part of each stage that reads rows."""

from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property, partial

from dpops.cycle.allocation import CyclePlan
from dpops.cycle.check import has_contents, record_refusal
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
    Notice,
    Offer,
    Probing,
    Recall,
    Recalled,
    SentModel,
    Task,
    Training,
)
from dpops.cycle.sites.offers import StagePlan, named
from dpops.cycle.sites.terms import sites_of, terms_of
from dpops.errors import InputError, StoreUnavailable
from dpops.gate.verdict import Reason
from dpops.learners.base import FitResult, StoredModel
from dpops.ledger import cycles, drifts, models
from dpops.ledger.spending import ChargeSnapshot
from dpops.ledger.stored_results import Check
from dpops.measure.probe_bins import ProbeBins
from dpops.noise.shared import SharedNoise
from dpops.project.schema import Schema
from dpops.targets import project_target

_OTHERS_CAN_MEASURE = (
    "If a site that trained is gone for good, --again has the others lend their held-out people."
)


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
        request = Inspect(terms=self._terms, table_schema=schema, mechanisms=named(plan.entries))
        present = self._link.wait_for(self._sites.names)
        found = self._call(self._sites.names, present, request)
        refusal = found.shortfall()
        return CheckedInputs(notes, found.contents, None, None, str(refusal) if refusal else None)

    def probe(self, schema: Schema, plan: CyclePlan, contents: str | None) -> ProbeInputs:
        with self._context.database.read() as session:
            reference = deployed_reference(session, self._project.name)
        probing = StagePlan.of_probe(Probing(table_schema=schema), plan, contents)
        sums, noise, _ = self._begin(probing, self._ready)
        counts = (bins := ProbeBins.of_nobody(schema, reference)).counted(noise, None)
        self._finish(sums)
        return ProbeInputs(schema, bins, None, reference.people if reference else None, counts)

    def train(
        self, charge: ChargeSnapshot, schema: Schema, parent: StoredModel | None
    ) -> tuple[FitResult, str | None]:
        """Return the model, and the keyed hashes of the rows that it was trained on."""
        task = Training(table_schema=schema, parent=SentModel.of(parent) if parent else None)
        sums, noise, contents = self._begin(self._paid(task, charge), self._sites.names)
        progress = partial(self._context.progress, "train")
        fitted = tasks.train(self._project, task, tasks.nobody(schema), noise, progress)
        audit = with_checks_of_sites(fitted.audit, self._finish(sums))
        trainers = tuple(filter(sums.is_in_most, self._sites.names))
        card = fitted.model.card.model_copy(update={"sites": trainers})
        # A site that left early is no reason to train again, and one that came late is.
        contents = _words_of({*trainers, *sums.first_sites}, contents)
        return replace(fitted, model=replace(fitted.model, card=card), audit=audit), contents

    def measure(
        self, charge: ChargeSnapshot, model: StoredModel, delta: float
    ) -> tuple[Measurements, bool]:
        """Measure, and also return whether the rows are others than the model was trained on.

        Sites that did not train it are asked only on request, since they blur the attacks.
        """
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
        plan, names = self._paid(task, charge), self._sites.names
        trainers = [name for name in names if name in (model.card.sites or ())]
        try:
            sums, noise, contents = self._begin(plan, trainers)
        except (SitesExhausted, InputError) as refusal:
            if len(trainers) == len(names) or not self._ready:
                raise
            if not self._context.again:
                raise type(refusal)(f"{refusal}\n  {_OTHERS_CAN_MEASURE}") from None
            sums, noise, contents = self._begin(plan, names)
            if set(trainers).isdisjoint(sums.sites):
                raise
        measured = tasks.measure(self._project, task, tasks.nobody(task.table_schema), noise)
        self._finish(sums)
        return measured, not model.card.was_trained_on(_words_of(trainers, contents))

    def announce(self, result: CycleResult) -> None:
        """Tell the sites that are connected, and give each the results that it lacks."""
        if not self._answering:
            return
        with self._context.database.read() as session:
            text = results.describe(session, self._project, result)
        had_model = result.outcome == "charged" and result.model is not None
        notice = Notice(text=text, unchanged=result.outcome == "unchanged" or had_model)
        replies = self._link.ask(dict.fromkeys(self._answering, notice))
        lacking = {name: r.tokens for name, r in replies.items() if isinstance(r, Lacking)}
        for token in dict.fromkeys(token for tokens in lacking.values() for token in tokens):
            with self._context.database.read() as session:
                sent = results.find(session, self._project, token)
            if sent:
                given = self._link.ask({name: sent for name in lacking if token in lacking[name]})
                stored = (name for name, reply in given.items() if isinstance(reply, Lacking))
                late = stored if result.outcome != "measured" else ()
                self.notes += tuple(
                    f'The site "{name}" now has a model that it missed.' for name in late
                )

    def _call(
        self, invited: Collection[str], present: Collection[str], request: Inspect | Offer
    ) -> Attendance:
        found = Attendance(self._sites, invited, self._link.ask(dict.fromkeys(present, request)))
        self._answering, self._ready = {*self._answering, *found.replies}, found.ready
        self.notes += found.notes if found.enough else ()
        return found

    def _paid(self, task: Task, charge: ChargeSnapshot) -> StagePlan:
        with self._context.database.read() as session:
            return StagePlan.of_charge(session, self._project, task, charge.token)

    def _begin(
        self, plan: StagePlan, invited: Collection[str]
    ) -> tuple[CoordinatorSums, SharedNoise, str | None]:
        identity, present = plan.identity(self._project), self._link.wait_for(invited)
        answers = self._link.ask(dict.fromkeys(present, Recall(identity=identity)))
        recalled = [reply for reply in answers.values() if isinstance(reply, Recalled)]
        totals = max((reply.totals for reply in recalled), key=len, default=[])
        starts_over = plan.cycle and not totals and any(reply.others for reply in recalled)
        if starts_over and not self._context.again:
            raise InputError(
                "The sites have paid for a part of this stage under other settings, versions or "
                "models, and those sums cannot be used now.\n  Put those back, or run with --again "
                "to have the sites pay for the stage from its start."
            )
        offer = Offer(
            terms=self._terms,
            identity=identity,
            cycle=plan.cycle,
            task=plan.task,
            mechanisms=plan.mechanisms,
            later=plan.later,
            totals=totals,
        )
        found = self._call(invited, answers, offer)
        if refusal := found.shortfall():
            raise refusal
        if isinstance(plan.task, Training) and not totals:
            self._refuse_nothing_new(found)
        sums = CoordinatorSums(self._link, offer, found.ready)
        return sums, SharedNoise(plan.mechanisms, sums), found.contents

    def _refuse_nothing_new(self, found: Attendance) -> None:
        """The site whose rows made the cycle due may have left since it was charged."""
        if self._context.again or not found.notes:
            return
        with self._context.database.read() as session:
            earlier = models.of_project(session, self._project.name)
            if any(has_contents(self._context, model, found.contents) for model in earlier):
                raise StoreUnavailable(
                    "The sites that are ready have the same rows as in an earlier cycle, so none "
                    f"paid. {' '.join(found.notes)}\n  Run again once it is back, or with --again."
                )

    def _finish(self, sums: CoordinatorSums) -> Mapping[str, list[Check]]:
        checks = sums.finish(self._sites.needed)
        lost = [name for name in self._ready if name not in sums.sites]
        self.notes += tuple(f'Left out: the site "{name}" dropped out midway.' for name in lost)
        self._answering = set(self._answering).difference(lost)
        return checks


def _words_of(sites: Collection[str], contents: str | None) -> str | None:
    return contents and " ".join(w for w in contents.split() if w.partition("=")[0] in sites)
