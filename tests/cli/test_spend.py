import pytest

import dpops
from dpops.accounting.mechanisms import to_json
from tests.support import ToyClinic, dpops_command

RUN = "--sampling-rate 0.01 --noise-multiplier 2 --steps 100"
STEPS = dpops.DpSgd(sampling_rate=0.01, noise_multiplier=2, steps=100)
KINDS = {
    "pure-dp --epsilon 0.5 --count 2": dpops.PureDp(epsilon=0.5, count=2),
    "approx-dp --epsilon 0.5 --delta 1e-8": dpops.ApproxDp(epsilon=0.5, delta=1e-8),
    "zcdp --rho 0.1 --replace-one --roster": dpops.Zcdp(rho=0.1, replace_one=True, roster=True),
    "gaussian-dp --mu 0.2": dpops.GaussianDp(mu=0.2),
    "gaussian --noise-multiplier 5": dpops.Gaussian(noise_multiplier=5),
    "laplace --noise-multiplier 5": dpops.Laplace(noise_multiplier=5),
    "randomized-response --noise-probability 0.5 --choices 3 --roster": dpops.RandomizedResponse(
        noise_probability=0.5, choices=3, roster=True
    ),
    "rappor --f 0.9 --hashes 2 --roster": dpops.Rappor(f=0.9, hashes=2, roster=True),
    f"dp-sgd {RUN}": STEPS,
    "shuffled-sgd --noise-multiplier 9 --epochs 2": dpops.ShuffledSgd(noise_multiplier=9, epochs=2),
    "pate --queries 9 --noise-sd 40 --threshold-noise-sd 99 --answers 5 --partition-by-person": (
        dpops.Pate(
            queries=9, noise_sd=40, threshold_noise_sd=99, answers=5, partition_by_person=True
        )
    ),
    "federated-rounds --rounds 2 --noise-multiplier 9 --client group": dpops.FederatedRounds(
        rounds=2, noise_multiplier=9, client="group"
    ),
    "synthetic-marginals --rho 0.05": dpops.Zcdp(rho=0.05),
    f"synthetic-generator {RUN}": STEPS,
}


@pytest.fixture
def url(ledger, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ledger.create_budget("people", epsilon=5, delta=1e-6, delta_aside=1e-7)
    ledger.create_budget("small", epsilon=1, delta=1e-6)
    return f"sqlite:///{tmp_path}/ledger.db"


def spend(line, *more):
    return dpops_command("spend", *line.split(), "--purpose", "yearly tables", *more)


@pytest.mark.parametrize("line", KINDS)
def test_each_kind_pays_what_its_mechanism_costs(ledger, url, line):
    ran = spend(line, "--ledger", url, "--budget", "people", "--json")
    assert (ran.status, ran.json["mechanism"]) == (0, to_json(KINDS[line]))
    ledger.create_budget("twin", epsilon=5, delta=1e-6, delta_aside=1e-7)
    ledger.charge("twin", KINDS[line], purpose="the same")
    assert ran.json["budgets"][0]["used"] == ledger.status("people").used
    assert ledger.status("people").used == ledger.status("twin").used > 0


def test_the_projects_budget_pays_by_default_and_a_key_pays_once(tmp_path, monkeypatch):
    clinic = ToyClinic(tmp_path / "clinic", people=1).ready()
    ran = spend("zcdp --rho 0.01 --key tables", "-p", clinic.file)
    assert (ran.status, ran.err) == (0, "")
    assert "Paid: zCDP, ρ = 0.01" in ran.out
    once = clinic.used
    assert "Already paid" in spend("zcdp --rho 0.01 --key tables", "-p", clinic.file).out
    monkeypatch.chdir(clinic.folder)
    assert spend("zcdp --rho 0.01 --key tables").status == 0
    assert clinic.used == once > 0


def test_a_project_refuses_another_ledger(url, tmp_path):
    clinic = ToyClinic(tmp_path / "clinic", people=1).ready()
    ran = spend("zcdp --rho 0.01 --budget people", "-p", clinic.file, "--ledger", url)
    assert (ran.status, "dpops.lock names" in ran.err) == (2, True)


def test_budgets_pay_together_or_not_at_all(ledger, url, monkeypatch):
    monkeypatch.setenv("DPOPS_LEDGER", url)
    assert spend("pure-dp --epsilon 2 --budget people --budget small").status == 3
    assert ledger.status("people").used == 0
    ran = spend("pure-dp --epsilon 0.1 --budget people --budget small --json")
    assert {s["name"] for s in ran.json["budgets"] if s["used"] > 0} == {"people", "small"}


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_what_happened_is_recorded_past_the_limit_and_said_loudly(ledger, url, form):
    ran = spend("pure-dp --epsilon 2 --budget small --happened", "--ledger", url, *form)
    assert (ran.status, 'Overdrawn: budget "small"' in ran.err) == (0, True)
    assert ledger.status("small").overdrawn


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("pure-dp --epsilon nan", "epsilon must be"),
        ("pure-dp", "--epsilon"),
        ("pure-dp --epsilon 1 --replace-one", "--roster"),
        ("randomized-response --noise-probability 0.5 --happened", "--roster"),
        ("pate --queries 9 --noise-sd 40", "--partition-by-person"),
        ("federated-rounds --rounds 2 --noise-multiplier 9 --client device", "several clients"),
        ("pure-dp --epsilon 1 --unit household", "household"),
        ("pure-dp --epsilon 1 --budget nobody", "nobody"),
        ("pure-dp --epsilon 1 -p missing.toml", "missing.toml"),
    ],
)
def test_bad_input_spends_nothing(ledger, url, line, cause):
    ran = spend(line, "--ledger", url, "--budget", "people")
    assert (ran.status, cause in ran.err, ledger.status("people").used) == (2, True, 0)


def test_without_a_project_both_ledger_and_budget_are_needed(url):
    no_ledger = "--ledger or DPOPS_LEDGER"
    for given, lacking in (
        ([], no_ledger),
        (["--budget", "people"], no_ledger),
        (["--ledger", url], "name the budget with --budget"),
    ):
        ran = spend("pure-dp --epsilon 1", *given)
        assert (ran.status, lacking in ran.err) == (2, True)
