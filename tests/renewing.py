"""A clinic whose budget renews, and a record of whom its charges really read."""

import csv
from collections import defaultdict

import dp_accounting
import numpy as np

import dpops
from dpops.cycle.context import StageContext
from dpops.ledger import people
from dpops.ledger.tables import ChargeRow
from dpops.measure import drift_counts
from dpops.project import lock
from tests.support import Clinic

OF_HELD_OUT = ("bin_edges", "quality", "held_out_scores", "comparison", "serving_quality")


def renewing_clinic(folder, *, cycles, min_people, kind=Clinic):
    clinic = kind(folder, people=1)
    (folder / "visits/1.csv").unlink()
    terms = f'cycles = {cycles}\nrenew = "new_people"\nmin_people = {min_people}'
    clinic.edit("cycles = 3", terms).edit(
        "[training]", "[drift]\nshare = 0.1\nchecks = 2\n[training]"
    )
    return clinic.edit('dose = "number"', "dose = { range = [0, 1e6] }")


def deliver(clinic, name, patients, spell=str, seed=0):
    """Each row's dose is its patient's number, so that a test can tell who was read."""
    random, file = np.random.default_rng(seed), clinic.folder / f"visits/{name}.csv"
    with file.open("w", newline="") as text:
        rows = csv.writer(text)
        rows.writerow(["patient", "age", "dose", "plan", "ward", "returned"])
        for patient in patients:
            age = random.integers(18, 91)
            returned = "yes" if age + random.normal(0, 15) > 54 else "no"
            rows.writerow([spell(patient), age, patient, "basic", "north", returned])
    return file


class Tally:
    """Each person's Rényi cost, from the rows that were handed over and dp-accounting alone."""

    def __init__(self, clinic, monkeypatch):
        with lock.open_ledger(clinic.project).read() as session:
            self.order = lock.load_budget(session, clinic.project).renyi_order
        self.clinic, self.cost, self.read = clinic, defaultdict(float), set()
        population, against = StageContext.read_people, drift_counts.compare_to_reference

        def for_a_stage(context, paid, *arguments, **named):
            found = population(context, paid, *arguments, **named)
            for name, mechanism in paid.mechanisms.items():
                self._add(found.holdout if name in OF_HELD_OUT else found.train, mechanism)
            if "training" in paid.mechanisms and paid.groups is not None:
                for rows in (found.train, found.holdout):
                    self._add(rows, self._last_count())
            return found

        def for_a_check(baseline, rows, encoding, allowance, threshold):
            if self._checking:
                self._add(
                    rows, dpops.Gaussian(noise_multiplier=allowance.noise, count=allowance.left)
                )
            return against(baseline, rows, encoding, allowance, threshold)

        monkeypatch.setattr(StageContext, "read_people", for_a_stage)
        monkeypatch.setattr(drift_counts, "compare_to_reference", for_a_check)

    def __call__(self, command, *arguments):
        """Run a command; `read` is then the people whom it read."""
        self._checking, self.read = command == "drift", set()
        return self.clinic(command, *arguments, "--json")

    def worst_epsilon(self, delta):
        return dp_accounting.rdp.compute_epsilon([self.order], [max(self.cost.values())], delta)[0]

    def _last_count(self):
        with lock.open_ledger(self.clinic.project).read() as session:
            count = people.last_count(session, "clinic")
            return session.get(ChargeRow, count.charge_id).entries[0].mechanism

    def _add(self, rows, mechanism):
        event = dp_accounting.GaussianDpEvent(mechanism.noise_multiplier)
        accountant = dp_accounting.rdp.RdpAccountant([self.order])
        if isinstance(mechanism, dpops.DpSgd):
            event = dp_accounting.PoissonSampledDpEvent(mechanism.sampling_rate, event)
        accountant.compose(event, getattr(mechanism, "steps", None) or mechanism.count)
        for patient in set(rows.columns["dose"].astype(int).tolist()):
            self.cost[patient] += accountant.rdp[0]
            self.read.add(patient)
