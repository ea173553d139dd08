"""Makes a synthetic table's generator from a block's rows, audits it and exports it, in memory."""

import os
from collections.abc import Callable, Mapping
from typing import TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from dpops.accounting.mechanisms import DpSgd, Gaussian
from dpops.accounting.mechanisms.searches import Selection, ThresholdedHistogram
from dpops.data.columns import Column
from dpops.data.dummy import blank_columns
from dpops.data.features import Features
from dpops.data.levels import cells_of, domain_of
from dpops.errors import InputError
from dpops.learners.base import FitResult, StoredModel, TrainingRun
from dpops.learners.notes import export_notes
from dpops.learners.sums import NoisedSums
from dpops.learners.synthetic import audit
from dpops.learners.synthetic.columns import ColumnQuotas, CountedColumns, count_columns
from dpops.learners.synthetic.counts import PeoplesCells
from dpops.learners.synthetic.generator import RowGenerator
from dpops.learners.synthetic.network import Network
from dpops.learners.synthetic.rounds import learn_marginals
from dpops.learners.synthetic.tape import Tape
from dpops.ledger.stored_results import Check, TrainingAudit
from dpops.measure.costs import HISTOGRAMS_PER_DOMAIN
from dpops.noise.histogram import HistogramQuota
from dpops.noise.searches import SelectionQuota, ThresholdQuota
from dpops.project.card import TableCard
from dpops.project.project import Project
from dpops.project.schema import Schema, is_number
from dpops.targets.artifact import NOTES, Artifact

Result = TypeVar("Result")


class _Fitting:
    """The part of a run that both methods share: the rows, the columns' counts and their checks."""

    def __init__(self, run: TrainingRun) -> None:
        self.run, self.tape, noise = run, Tape(), run.noise
        charged = {n: noise.take(n, Gaussian) for n in ("people", "columns", "bins") if n in noise}
        self._histograms = {name: (HistogramQuota(paid), paid) for name, paid in charged.items()}
        self._values = noise.take("values", ThresholdedHistogram) if "values" in noise else None
        self._refuse_unpaid_columns(charged)
        taped = {name: self.tape.through(quota) for name, (quota, _) in self._histograms.items()}
        values = self.tape.through(ThresholdQuota(self._values)) if self._values else None
        self._quotas = ColumnQuotas(taped["people"], taped["columns"], taped.get("bins"), values)
        self.rows = run.rows.one_for_each_person()
        self.parent = RowGenerator.from_stored(run.parent) if run.parent else None
        # The columns whose levels and cells are those of the parent.
        self.kept = {
            name
            for name, domain in (run.schema.domains or {}).items()
            if self.parent and domain.has_the_cells_of((self.parent.schema.domains or {}).get(name))
            if run.schema.means_the_same(name, self.parent.schema)
        }

    def count(self, table: Mapping[str, Column]) -> CountedColumns:
        earlier = {name: self.parent.by_level[name] for name in self.kept if self.parent}
        return count_columns(self.run.schema, table, self._quotas, earlier)

    def twice(
        self, learn: Callable[[Mapping[str, Column]], Result], shown: Callable[[Result], object]
    ) -> tuple[Result, list[Check]]:
        """Learn from the rows, and again from what was released alone. Also return the checks."""
        schema = self.run.schema
        # Sharing such small matrices between threads takes longer, and may round differently.
        with threadpool_limits(1, "blas"):
            learnt = learn(Features(schema, self.rows.columns))
            self.tape.rewind()
            try:
                same = shown(learnt) == shown(learn(Features(schema, blank_columns(schema, 1))))
            except (IndexError, ValueError):  # The recorded counts do not fit what was asked for.
                same = False
        alone = len(np.unique(self.rows.person_index)) == len(self.rows.person_index)
        return learnt, [
            Check(
                name="one row a person",
                passed=alone,
                detail="some person gave several rows" * (not alone),
            ),
            audit.noise_check(self._histograms),
            *([audit.threshold_check(self._values)] if self._values else []),
            audit.replay_check(same),
        ]

    def result(
        self,
        project: Project,
        architecture: str,
        counted: CountedColumns,
        generator: RowGenerator,
        found: TrainingAudit,
    ) -> FitResult:
        card = TableCard(
            learner=project.settings.learner,
            table_schema=counted.schema,
            architecture=architecture,
            people=counted.people,
            warm_start=self.run.parent.artifact.digest if self.run.parent else None,
            weights=(),
        )
        files = generator.to_files(counted.divisor) | {
            NOTES: export_notes(project.name, card).encode()
        }
        return FitResult(StoredModel(Artifact.from_files(files), card), found)

    def _refuse_unpaid_columns(self, charged: Mapping[str, Gaussian]) -> None:
        features, unsearched = self.run.schema.features, self.run.schema.unsearched()
        numbers = sum(is_number(features[name]) for name in unsearched)
        needed = (len(features), HISTOGRAMS_PER_DOMAIN * numbers, len(unsearched) - numbers)
        paid = (charged.get("columns"), charged.get("bins"), self._values)
        if any(count > (of.count if of else 0) for count, of in zip(needed, paid, strict=True)):
            raise InputError(
                "This cycle was charged for other columns than the project file now has.\n"
                "  Change [features] back until the cycle has finished. It stays paid for."
            )


def fit_marginals(project: Project, architecture: str, run: TrainingRun) -> FitResult:
    mechanism, choices = (
        run.noise.take("training", Gaussian),
        run.noise.take("selection", Selection),
    )
    fitting, seed = _Fitting(run), int.from_bytes(os.urandom(8))
    sums = NoisedSums(HistogramQuota(mechanism), np.arange(len(fitting.rows.labels)))
    quotas = fitting.tape.through(sums), fitting.tape.through(SelectionQuota(choices))
    carried = fitting.parent.marginals if fitting.parent else ()
    earlier = [marginal for marginal in carried if fitting.kept.issuperset(marginal.columns)]
    steps = iter(range(1, 2 * mechanism.count + 1))

    def progress() -> None:
        if run.progress:
            run.progress(next(steps), 2 * mechanism.count)

    def learn(table: Mapping[str, Column]) -> tuple[CountedColumns, RowGenerator]:
        schema = (counted := fitting.count(table)).schema
        sizes = [domain_of(schema, name).cell_count for name in schema.features]
        people = PeoplesCells(cells_of(schema, table, schema.features), sizes, *quotas)
        random = np.random.default_rng(seed)
        model, known = learn_marginals(counted, people, earlier, mechanism.count, random, progress)
        return counted, RowGenerator(schema, counted.by_level, model, known)

    (counted, generator), direct = fitting.twice(learn, lambda of: (_shown(of[0]), of[1].to_json()))
    checks = {"direct": [*direct, audit.selection_check(choices)]}
    found = sums.canary_audit(mechanism).model_copy(update=checks)
    return fitting.result(project, architecture, counted, generator, found)


def fit_deep(project: Project, architecture: str, run: TrainingRun) -> FitResult:
    from dpops.learners.synthetic.network_training import train_network

    mechanism, fitting = run.noise.take("training", DpSgd), _Fitting(run)
    counted, direct = fitting.twice(fitting.count, _shown)
    schema, names = counted.schema, list(run.schema.features)
    # The label comes first, so that every other column is drawn with a view to it.
    label = schema.favoured.column if schema.favoured else None
    order = sorted(range(len(names)), key=lambda column: names[column] != label)
    parent = _network_to_start_from(fitting.parent, counted.schema, order)
    shares = [counted.by_cell(name).shares for name in names]
    cells = cells_of(schema, Features(schema, fitting.rows.columns), names)
    training = project.settings.training
    network, found = train_network(
        cells, shares, order, counted.divisor, mechanism, training, parent, run.progress
    )
    if network.finite:
        network = network.calibrated(shares, np.random.default_rng())
    found = found.model_copy(update={"direct": [*found.direct, *direct]})
    generator = RowGenerator(schema, counted.by_level, network)
    return fitting.result(project, architecture, counted, generator, found)


def _network_to_start_from(
    parent: RowGenerator | None, schema: Schema, order: list[int]
) -> Network | None:
    """The parent's network, if it has these columns in this order, with as many cells in each.

    A column of dates has new cells in each cycle, which still run from the earliest to the latest.
    """
    if parent is None or not isinstance(network := parent.model, Network):
        return None

    def described(of: Schema) -> list[object]:
        domains = [(name, domain_of(of, name)) for name in of.features]
        return [(name, d.cell_count, d.values and (d.values, d.cells)) for name, d in domains]

    return (
        network if (described(parent.schema), network.order) == (described(schema), order) else None
    )


def _shown(counted: CountedColumns) -> object:
    return counted.schema, counted.people, [of.to_json() for of in counted.by_level.values()]
