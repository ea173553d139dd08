"""The work of a stage, which the coordinator and every site do alike, each on its own rows."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from dpops.accounting.mechanisms.sites import DistributedSkellam
from dpops.cycle.measurements import Measurements, take_measurements
from dpops.cycle.sites.messages import Measuring, Offer, Training
from dpops.data.dummy import blank_columns
from dpops.data.population import Population, Rows
from dpops.learners.base import FitResult, TrainingRun, project_learner
from dpops.measure.drift_reference import DriftReference
from dpops.noise.charged import ChargedNoise
from dpops.project.project import Project
from dpops.project.schema import Schema
from dpops.project.sites import INSTALMENT


def precision(mechanism: DistributedSkellam) -> float:
    """What the mechanism costs, in the unit of one sum with a noise multiplier of 1."""
    return mechanism.count / mechanism.noise_multiplier**2


def instalment_of(offer: Offer) -> float:
    """The most `precision` that a site pays for at a time. A whole probe is less than that."""
    mechanisms: Mapping[str, DistributedSkellam] = offer.mechanisms
    return INSTALMENT * sum(map(precision, mechanisms.values())) if offer.cycle else math.inf


def seed_of(offer: Offer) -> int:
    return int(offer.identity[-16:], 16)


def nobody(schema: Schema) -> Population:
    """A coordinator's people."""
    places = np.zeros(0, np.int64), np.zeros(0, np.int32)
    rows = Rows(blank_columns(schema, 0), np.zeros(0, np.float32), *places)
    return Population(rows, rows)


def train(
    project: Project,
    task: Training,
    people: Population,
    noise: ChargedNoise,
    progress: Callable[[int, int], None] | None = None,
) -> FitResult:
    parent = task.parent.stored if task.parent else None
    run = TrainingRun(people.train, task.table_schema, noise, parent, progress)
    return project_learner(project).fit(run)


def measure(
    project: Project, task: Measuring, people: Population, noise: ChargedNoise
) -> Measurements:
    """Measure as a cycle does. A column that only the serving model reads is left blank."""
    serving, reference = task.serving.stored if task.serving else None, None
    if serving and task.profile:
        its_schema = serving.card.table_schema
        reference = DriftReference(serving.artifact.digest, its_schema, task.profile, serving.load)
    label, its = task.table_schema.predicted, serving and serving.card.table_schema.label
    rival = serving if its and label.asks_the_same_as(its) else None
    return take_measurements(
        project.settings, task.candidate.stored, rival, reference, people, noise, task.delta
    )
