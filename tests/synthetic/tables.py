"""Generated tables, and the generator's cycles on them without a ledger."""

import numpy as np

from dpops.cycle.allocation import limit_for, plan_cycle, searches_for
from dpops.cycle.warm_start import cold_start
from dpops.data.in_memory import raw_columns
from dpops.data.population import Rows
from dpops.data.synthetic_files import as_arrays
from dpops.learners.base import TrainingRun, project_learner
from dpops.noise.charged import ChargedNoise
from dpops.project.project import Project

FEATURES = 'age = "number"\nshop = "category"\nmember = { values = ["yes", "no"] }'


def customers(people, seed=0, older_in="north"):
    """People in one shop are older, and most members are old."""
    random = np.random.default_rng(seed)
    shop = random.choice(["north", "south", "east"], people).astype(object)
    age = random.integers(20, 50, people) + 30.0 * (shop == older_in)
    member = np.where(random.random(people) < np.where(age >= 50, 0.9, 0.1), "yes", "no")
    return {"age": age, "shop": shop, "member": member}


class Lab:
    def __init__(self, folder, features=FEATURES, epsilon=4, cycles=1, method="marginals"):
        self.file, self.parent = folder / "dpops.toml", None
        self.file.write_text(f"""
            name = "lab"
            purpose = "Test"
            data = {{ path = "none.csv", person = "id" }}
            synthetic = {{ method = "{method}" }}
            [budget]
            name = "lab"
            epsilon = {epsilon}
            delta = 1e-6
            delta_aside = 1e-7
            cycles = {cycles}
            [features]
            {features}
        """)

    def fit(self, table, people=None):
        project, rows = Project.load(self.file), len(table[next(iter(table))])
        schema = cold_start(project).schema
        if self.parent:
            schema = schema.with_domains_of(self.parent.card.table_schema)
        people = np.arange(rows) if people is None else people
        given = Rows(raw_columns(table, schema), np.zeros(rows, np.float32), people, 0 * people)
        self.searches = searches_for(project, schema, None)
        plan = plan_cycle(
            project, limit_for(project), blocks=True, ranges=0, searches=self.searches
        )
        noise = ChargedNoise({entry.name: entry.mechanism for entry in plan.train})
        fitted = project_learner(project).fit(TrainingRun(given, schema, noise, self.parent))
        self.parent = fitted.model
        return fitted

    def sample(self, rows=20_000):
        generator = self.parent.load()
        return as_arrays(generator.schema, next(generator.draw(rows)))
