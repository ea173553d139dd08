"""The part of a drift check between cycles that reads the data."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sqlalchemy.orm import Session

from dpops.accounting.mechanisms import Gaussian
from dpops.cycle.baseline import Baseline
from dpops.cycle.renewal import Intake, Newcomers
from dpops.cycle.selection import Selection
from dpops.data.checks import check_form
from dpops.data.population import split
from dpops.data.table import Table
from dpops.errors import InputError
from dpops.ledger import people
from dpops.ledger.charges import Entry
from dpops.ledger.evidence import Drift
from dpops.ledger.tables import BudgetRow
from dpops.noise.histogram import Allowance
from dpops.project.project import Project


@dataclass(frozen=True)
class Reading:
    """`intake` is None unless the budget renews."""

    mechanism: Gaussian
    selection: Selection
    intake: Intake | None

    @classmethod
    def of(
        cls, session: Session, project: Project, budget: BudgetRow, entry: Entry, share: float
    ) -> "Reading":
        assert isinstance(entry.mechanism, Gaussian)
        if not budget.renews:
            return cls(entry.mechanism, Selection.of(session, project, budget), None)
        intake = Intake.of(session, project, budget, people.with_room(budget, [entry], share))
        return cls(entry.mechanism, intake.selection, intake)

    def measure(
        self, project: Project, baseline: Baseline, files: Sequence[Path]
    ) -> tuple[Drift, Newcomers | None]:
        """With the figures, those who were read for the first time, if the budget renews."""
        data, encoding = project.settings.data, baseline.encoding
        table = Table(files, data, encoding.features, encoding.label, data.person)
        check_form(table)
        if not table.ask("SELECT EXISTS (FROM cells)"):
            raise InputError(f'No row has a value in the label column "{encoding.label.column}".')
        if self.intake:
            known, new = self.selection.sort(present := self.selection.hashed(table))
            table.keep_people(known | new)
        else:
            self.selection.narrow(table)
        everyone = split(table, salt="", holdout_share=0).train

        from dpops.cycle.drifting import against

        allowance = Allowance(self.mechanism)
        drift = against(baseline, everyone, encoding, allowance, project.settings.drift.threshold)
        assert drift
        if not self.intake:
            return drift, None
        counted = allowance.histogram(np.zeros(new.sum(), int), 1)
        return drift, Newcomers(present[new], counted.total, counted.noise)
