"""Generated tables, and a learner's cycles on them without a ledger."""

import numpy as np
from scipy.special import expit

from dpops.cycle.allocation import limit_for, plan_cycle
from dpops.cycle.warm_start import cold_start
from dpops.data.in_memory import raw_columns
from dpops.data.population import Rows
from dpops.learners.base import TrainingRun, project_learner
from dpops.noise.charged import ChargedNoise
from dpops.project.project import Project

YES_OR_NO = 'positive = "1"'


def columns(people, seed):
    random = np.random.default_rng(seed)
    found = {"x": random.normal(size=people), "amount": random.lognormal(5, 2, people)}
    return found | {"shop": random.choice(["a", "b", "c", "d"], people)}, random


def labelled(people, log_odds, seed=0):
    found, random = columns(people, seed)
    return found, random.random(people) < expit(log_odds(**found))


def interaction(people, seed=0):
    """The slope in x has another sign in half of the shops, so no curve alone finds it."""
    return labelled(
        people, lambda x, amount, shop: np.where(shop < "c", 2, -2) * x + (shop < "c"), seed
    )


class Lab:
    def __init__(
        self, folder, table, label=YES_OR_NO, epsilon=1, cycles=1, model='kind = "boosted"'
    ):
        self.file, self.table, self.parent = folder / "dpops.toml", table, None
        self.file.write_text(f"""
            name = "lab"
            purpose = "Test"
            data = {{ path = "none.csv", person = "id" }}
            label = {{ column = "y", {label} }}
            budget = {{ name = "lab", epsilon = {epsilon}, delta = 1e-6, cycles = {cycles} }}
            model = {{ {model} }}
            [features]
            x = "number"
            amount = "number"
            shop = "category"
        """)

    def fit(self, people=None):
        project, (given, labels) = Project.load(self.file), self.table
        schema = cold_start(project).schema
        if self.parent:
            schema = schema.with_scales_of(self.parent.card.table_schema)
        people = np.arange(len(labels)) if people is None else people
        rows = Rows(raw_columns(given, schema), labels.astype(np.float32), people, 0 * people)
        plan = plan_cycle(project, limit_for(project), blocks=True, ranges=len(schema.unscaled()))
        noise = ChargedNoise({entry.name: entry.mechanism for entry in plan.train})
        fitted = project_learner(project).fit(TrainingRun(rows, schema, noise, self.parent))
        self.parent = fitted.model
        return fitted

    def predict(self, given):
        raw = raw_columns(given, self.parent.card.table_schema)
        return self.parent.load().predict(raw, len(given["x"]))
