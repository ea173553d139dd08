"""The part of a drift check between cycles that reads the data."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sqlalchemy.orm import Session

from dpops.accounting.mechanisms import Gaussian
from dpops.cycle.baseline import DriftReference
from dpops.cycle.renewal import EligibleGroups, Newcomers
from dpops.data.checks import check_form
from dpops.data.person_filter import PersonFilter
from dpops.data.population import split
from dpops.data.table import Table
from dpops.errors import InputError
from dpops.ledger import people
from dpops.ledger.charges import Entry
from dpops.ledger.stored_results import Drift
from dpops.ledger.tables import BudgetRow
from dpops.noise.histogram import HistogramQuota
from dpops.project.project import Project


@dataclass(frozen=True)
class Reading:
    """`intake` is None unless the budget renews."""

    mechanism: Gaussian
    person_filter: PersonFilter
    intake: EligibleGroups | None

    @classmethod
    def of(
        cls, session: Session, project: Project, budget: BudgetRow, entry: Entry, share: float
    ) -> "Reading":
        assert isinstance(entry.mechanism, Gaussian)
        if not budget.renews:
            return cls(entry.mechanism, PersonFilter.from_budget(session, project, budget), None)
        intake = EligibleGroups.from_groups(
            session, project, budget, people.with_room(budget, [entry], share)
        )
        return cls(entry.mechanism, intake.person_filter, intake)

    def measure(
        self, project: Project, baseline: DriftReference, files: Sequence[Path]
    ) -> tuple[Drift, Newcomers | None]:
        """With the figures, those who were read for the first time, if the budget renews."""
        data, schema = project.settings.data, baseline.schema
        table = Table(files, data, schema.features, schema.label, data.person)
        check_form(table)
        if not table.ask("SELECT EXISTS (FROM cells)"):
            raise InputError(f'No row has a value in the label column "{schema.label.column}".')
        if self.intake:
            known, new = self.person_filter.classify(present := self.person_filter.hashed(table))
            table.keep_people(known | new)
        else:
            self.person_filter.apply(table)
        everyone = split(table, salt="", holdout_share=0).train

        from dpops.cycle.drifting import against

        quota = HistogramQuota(self.mechanism)
        drift = against(baseline, everyone, schema, quota, project.settings.drift.threshold)
        assert drift
        if not self.intake:
            return drift, None
        counted = quota.histogram(np.zeros(new.sum(), int), 1)
        return drift, Newcomers(present[new], counted.total, counted.noise)
