"""A site: checks each of the coordinator's requests against its own project file, and answers."""

import hashlib
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Protocol

from dpops import extras
from dpops.cycle import deploy
from dpops.cycle.allocation import uses_blocks
from dpops.cycle.check import record_refusal
from dpops.cycle.context import StageContext
from dpops.cycle.inputs import check_inputs
from dpops.cycle.result import CycleResult
from dpops.cycle.sites import instalments, records, results, tasks
from dpops.cycle.sites.checks import site_checks
from dpops.cycle.sites.link import CoordinatorLost, Uplink
from dpops.cycle.sites.messages import (
    Finished,
    Inspect,
    Lacking,
    Mechanisms,
    Notice,
    Offer,
    Probing,
    Ready,
    Recall,
    Recalled,
    Refusal,
    Reply,
    Request,
    Result,
    Training,
)
from dpops.cycle.sites.site_sums import OutOfStep, SiteSums
from dpops.cycle.sites.terms import differences, sites_of
from dpops.data.person_filter import PersonFilter
from dpops.errors import BudgetExceeded, DpopsError, LedgerUnavailable, StoreUnavailable
from dpops.gate.verdict import Reason
from dpops.ledger import people
from dpops.ledger.spending import ChargeSnapshot
from dpops.ledger.stored_results import Check
from dpops.noise.shared import SharedNoise
from dpops.project import lock
from dpops.project.project import Project

_DOING = {"probe": "Probing", "train": "Training", "measure": "Measuring"}


class Log(Protocol):
    """Where a site tells its own staff what happens."""

    def event(self, text: str) -> None: ...

    def fault(self, text: str) -> None: ...

    def result(self, project: Project, result: CycleResult) -> None: ...


class Site:
    """Answers requests, one after another. It reads the project file again for each."""

    def __init__(self, load: Callable[[], Project], uplink: Uplink, log: Log) -> None:
        self._load, self._uplink, self._log = load, uplink, log
        self._balances = instalments.Balances()
        self._last_fault = ""
        self._no_room: Reason | None = None

    def answer_next(self) -> None:
        try:
            request = self._uplink.receive()
            self._last_fault = ""
            with suppress(OutOfStep):  # The request that ended the stage is then the next one.
                self._uplink.reply(self._answer(request))
        except CoordinatorLost as lost:
            if (fault := str(lost)) not in ("", self._last_fault):
                self._log.fault(fault)
                self._last_fault = fault

    def _answer(self, request: Request) -> Reply:
        try:
            no_room, self._no_room = self._no_room, None
            context = StageContext(self._load())
            match request:
                case Inspect():
                    return self._inspect(context, request)
                case Recall():
                    record = records.Record(context.project, request.identity)
                    return Recalled(totals=record.read()[1], others=record.has_others())
                case Offer():
                    return self._take_part(context, request)
                case Notice():
                    return self._take_notice(context, request, no_room)
                case Result():
                    self._store(context, request)
                    return Lacking(tokens=[])
            self._log.fault("The coordinator asked for a sum that this site has not come to.")
        except (CoordinatorLost, OutOfStep):
            raise
        except DpopsError as error:
            self._log.fault(str(error))
            if isinstance(error, LedgerUnavailable | StoreUnavailable):
                of_ledger = isinstance(error, LedgerUnavailable)
                return Refusal(code="unavailable" if of_ledger else "unreadable")
        except Exception as error:
            # A site that crashed on its data would look absent, and be left out. The error's own
            # text could quote a cell, so only its kind and its place are logged.
            place = "".join(traceback.format_tb(error.__traceback__))
            self._log.fault(f"An unexpected {type(error).__name__} was raised here:\n{place}")
        return Refusal(code="failed")

    def _inspect(self, context: StageContext, request: Inspect) -> Reply:
        if keys := differences(context.project, request.terms, request.table_schema):
            return self._disagree(keys)
        _require_key(context)
        inputs = check_inputs(context, request.table_schema)
        for note in inputs.notes:
            self._log.event(note)
        contents = _as_filtered(context.project, inputs.contents)
        if refusal := self._admit(context, request.mechanisms, {}):
            return refusal.model_copy(update={"contents": contents})
        return Ready(contents=contents)

    def _take_part(self, context: StageContext, offer: Offer) -> Reply:
        if keys := differences(context.project, offer.terms, offer.task.table_schema):
            return self._disagree(keys)
        paid = instalments.already_paid(offer, self._balances)
        if refusal := self._admit(context, offer.later | offer.mechanisms, paid):
            return refusal
        _require_key(context)
        contents, work = _read_for(context, offer)
        record = records.Record(context.project, offer.identity)
        contents = record.start(_as_filtered(context.project, contents), offer.totals)
        self._log.event(f"{_DOING[offer.task.kind]} with the other sites.")
        sums = SiteSums(context, self._uplink, offer, self._balances, Ready(contents=contents))
        try:
            checks = work(SharedNoise(offer.mechanisms, sums))
            sums.expect_finish()
        except (CoordinatorLost, OutOfStep):
            self._log.event("The stage broke off. The coordinator's next run goes on with it.")
            raise
        return Finished(checks=checks)

    def _disagree(self, keys: list[str]) -> Refusal:
        self._log.fault(f"The coordinator's settings differ from this site's: {', '.join(keys)}.")
        return Refusal(code="disagrees", keys=keys)

    def _admit(
        self, context: StageContext, mechanisms: Mechanisms, paid: dict[str, float]
    ) -> Refusal | None:
        try:
            with context.database.write() as session:
                instalments.admit(session, context.project, mechanisms, paid)
        except instalments.TooCostly as refusal:
            self._log.fault(str(refusal))
            return Refusal(code="too_costly")
        except BudgetExceeded as refusal:
            self._no_room = Reason("exhausted", str(refusal))
            return Refusal(code="exhausted")
        return None

    def _take_notice(
        self, context: StageContext, notice: Notice, no_room: Reason | None
    ) -> Lacking:
        """A lack of room goes on record only now, when it is known that a cycle was due."""
        if no_room and not notice.unchanged:
            with context.database.write() as session:
                blocked = record_refusal(session, context.project, None, no_room)
            self._log.result(context.project, blocked)
        self._log.event(notice.text)
        with context.database.read() as session:
            return Lacking(tokens=results.lacking(session, context.project))

    def _store(self, context: StageContext, result: Result) -> None:
        """Store a result, and put it to the site's own gate."""
        if key := results.store(context.database, context.project, result):
            records.forget_all(context.project)
            self._log.result(context.project, deploy.run(replace(context, key=key)))


def _as_filtered(project: Project, contents: str | None) -> str | None:
    """Add the site's own `[data]` settings, such as `where`, to the keyed hash of its rows."""
    reading = f"{contents} {project.reading_fingerprint()}"
    return contents and hashlib.sha256(reading.encode()).hexdigest()


def _require_key(context: StageContext) -> None:
    """Without the key for hashing its rows, a site could not tell that they are unchanged."""
    with context.database.write() as session:
        people.key(session, create=True)


def _read_for(
    context: StageContext, offer: Offer
) -> tuple[str | None, Callable[[SharedNoise], list[Check]]]:
    """Read the rows. Returns their keyed hash, and the stage's work, which gives its checks."""
    project, task = context.project, offer.task
    with context.database.read() as session:
        budget = lock.load_budget(session, project)
        allowed = PersonFilter.from_budget(session, project, budget, None)
    if isinstance(task, Probing):
        inputs = check_inputs(context, task.table_schema, probing=True)

        def probe(noise: SharedNoise) -> list[Check]:
            assert inputs.probe
            inputs.probe.counted(allowed, noise)
            return []

        return inputs.contents, probe
    extras.require(context.learner.extra)
    coming = ChargeSnapshot(offer.identity, offer.mechanisms, None, uses_blocks(project, budget))
    own = context.read_people(coming, task.table_schema, hashed=True)

    def work(noise: SharedNoise) -> list[Check]:
        if isinstance(task, Training):
            direct = tasks.train(project, task, own, noise).audit.direct
            return site_checks(direct, offer.mechanisms["training"])
        trained_here = sites_of(project).site in (task.candidate.stored.card.sites or ())
        tasks.measure(
            project, task, own if trained_here else replace(own, train=own.train[:0]), noise
        )
        return []

    return own.contents, work
