"""What a failure in mid-run costs, and the noise in what the coordinator sees."""

import numpy as np
import pytest
from scipy.stats import chi2

from dpops.cycle.sites import instalments
from dpops.noise import skellam
from tests.sites.hospitals import Hospitals, paid

SHARE, TWO = 1 / 3.1, ("north", "west")


def sums_paid(site):
    return sum(entry.mechanism.count for entry in paid(site))


def test_a_site_has_paid_for_every_sum_that_it_is_in_before_that_sum_is_seen(tmp_path, connect):
    hospitals, seen = Hospitals(tmp_path, names=TWO).ready(), []

    def after_sum(request, total, sites):
        seen.append(request.name)
        if request.position % 4 == 0:
            own = paid(hospitals.sites["west"], lambda name: name == request.name)
            assert sum(entry.mechanism.count for entry in own) >= seen.count(request.name)

    connect(hospitals, in_tenths=True).after_sum = after_sum
    assert hospitals.hub("run").status == 0
    assert sums_paid(hospitals.sites["west"]) == len(seen) > 60


def test_a_coordinator_that_dies_costs_the_one_sum_that_is_repeated(tmp_path, connect):
    hospitals, seen = Hospitals(tmp_path, names=TWO).ready(), []

    def after_sum(request, total, sites):
        seen.append(request.position)
        if len(seen) == 20:
            raise ZeroDivisionError

    connect(hospitals).after_sum = after_sum
    with pytest.raises(ZeroDivisionError):
        hospitals.hub("run")
    assert hospitals.hub("run").status == 0
    assert seen[18:22] == [18, 19, 19, 20]
    assert sums_paid(hospitals.sites["north"]) == len(seen)
    # One of training's 36 sums is under 3% of a cycle.
    assert all(SHARE < used < SHARE * 1.03 for used in hospitals.used)


def test_a_site_that_dies_loses_at_most_an_instalment_and_all_cycles_still_fit(tmp_path, connect):
    hospitals = Hospitals(tmp_path, names=TWO).ready()
    (link := connect(hospitals, in_tenths=True)).kill_at("west", 20)
    ran = hospitals.hub("run")
    assert (ran.status, '"west" dropped out' in ran.err) == (2, True)
    link.start("west")
    assert hospitals.hub("run").status == 0
    north, west = hospitals.used
    assert SHARE < north < SHARE * 1.03
    assert SHARE * 0.99 < west < SHARE * 1.1
    assert hospitals.sites["west"]("status", "--json").json["budgets"][0]["cycles_left"] == 2


def test_a_paid_cycle_that_no_longer_fits_can_end_as_a_smaller_one(tmp_path, connect):
    hospitals = Hospitals(tmp_path, names=TWO).edit("cycles = 3", "cycles = 1").ready()
    (link := connect(hospitals, in_tenths=True)).kill_at("west", 8)
    assert hospitals.hub("run").status == 2
    link.start("west")
    survey = "gaussian", "--noise-multiplier", 2, "--purpose", "A survey"
    assert hospitals.sites["north"]("spend", *survey).status == 0
    assert "A higher [budget] cycles plans a smaller cycle" in hospitals.hub("run").out
    before, ran = hospitals.used, hospitals.hub.edit("cycles = 1", "cycles = 2")("run")
    assert ("paid for a part of this stage" in ran.err, hospitals.used) == (True, before)
    assert hospitals.hub("run", "--again").status == 0
    assert np.subtract(hospitals.used, before) == pytest.approx([1 / 2.1] * 2, rel=0.01)
    assert hospitals.hub("run", "--json").json["outcome"] == "unchanged"
    assert not [line for line in link.nodes["north"].lines[-3:] if line.startswith("blocked")]


def test_a_site_that_did_not_train_measures_if_one_that_did_is_gone(tmp_path, connect):
    hospitals = Hospitals(tmp_path, "threshold = 2").ready()
    (link := connect(hospitals)).stop("west")
    assert [hospitals.hub("stage", name).status for name in ("charge", "train")] == [0, 0]
    link.start("west")
    link.stop("south")
    assert "--again has the others lend" in hospitals.hub("run").err
    ran = hospitals.hub("run", "--again")
    assert (ran.status, "changed after training" in ran.out) == (0, False)
    assert hospitals.sites["west"].versions == ["1"]


def test_a_site_that_joins_for_the_last_few_sums_is_no_trainer(tmp_path, connect):
    hospitals = Hospitals(tmp_path, "threshold = 2").ready()
    (link := connect(hospitals)).stop("west")
    link.kill_at("south", 36)
    assert hospitals.hub("run").status == 2
    link.start("south")
    link.start("west")
    assert hospitals.hub("run").status == 0
    assert hospitals.hub("history", "--json").json["history"][0]["sites"] == ["north", "south"]
    assert hospitals.hub("stage", "check", "--json").json["outcome"] == "checked"


def test_the_noise_is_what_was_charged_before_and_after_a_site_dies(tmp_path, connect):
    hospitals, noise = Hospitals(tmp_path, "threshold = 2").ready(), {2: [], 3: []}

    def after_sum(request, total, sites):
        if request.name == "training":
            # The end of each sum is the canaries'. The absent ones hold noise alone.
            noise[len(sites)].append(total[-4000:])

    link = connect(hospitals)
    link.after_sum = after_sum
    link.kill_at("west", 25)
    ran = hospitals.hub("run")
    assert ran.status == 0, ran.text
    assert 'the site "west" dropped out midway' in ran.out
    charged = paid(hospitals.sites["north"], lambda name: name == "training")[0].mechanism
    assert charged.honest_sites == 1
    for sites, totals in noise.items():
        # A canary's coordinate is the same in every sum, so differences are noise alone.
        even, odd = np.array(totals[: len(totals) // 2 * 2], float).reshape(2, -1)
        squares = np.sum((even - odd) ** 2) / (2 * (charged.noise_multiplier * charged.scale) ** 2)
        assert chi2.ppf(1e-8, len(even)) < squares / sites < chi2.isf(1e-8, len(even))

    link.start("west")
    assert hospitals.hub("run", "--json").json["outcome"] == "unchanged"
    assert hospitals.sites["west"].versions == ["1"]


def test_a_site_that_cannot_pay_sends_nothing(tmp_path, connect, monkeypatch):
    hospitals, pay = Hospitals(tmp_path, names=TWO).ready(), instalments.pay

    def locked(context, *given):
        if context.project.settings.sites.site == "west":
            raise instalments.InputError("The ledger is away.")
        pay(context, *given)

    monkeypatch.setattr(instalments, "pay", locked)
    connect(hospitals).after_sum = lambda *seen: pytest.fail("A sum was revealed.")
    assert '"west" dropped out' in hospitals.hub("run").err
    assert hospitals.sites["west"].used == 0


def weak_noise(patch):
    real = skellam.poisson_deviations
    patch.setattr(skellam, "poisson_deviations", lambda g, mean, n: real(g, mean * 0.8, n))


def repeated_noise(patch):
    real, kept = skellam.poisson_deviations, {}

    def repeated(generator, mean, count):
        return kept.setdefault((mean, count), real(generator, mean, count))

    patch.setattr(skellam, "poisson_deviations", repeated)


def no_room_for_rounding(patch):
    patch.setattr(skellam, "_gain", lambda size, scale: scale)


@pytest.mark.parametrize(
    ("plant", "check"),
    [
        (weak_noise, "noise scale"),
        (repeated_noise, "fresh noise"),
        (no_room_for_rounding, "rounding"),
    ],
)
def test_a_fault_in_the_sites_noise_is_blocked_everywhere(
    tmp_path, connect, monkeypatch, plant, check
):
    hospitals = Hospitals(tmp_path, names=TWO).ready()
    plant(monkeypatch)
    link = connect(hospitals)
    ran = hospitals.hub("run")
    assert (ran.status, f'{check}: at the site "north"' in ran.out) == (3, True), ran.text
    assert link.nodes["west"].lines[-1].startswith("blocked")
    assert [party.versions for party in hospitals.everyone] == [[]] * 3
