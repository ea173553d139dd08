from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support import Clinic

NAME = '[bold]"patients"\\'


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    """One cycle, in a folder and a budget whose names are easily taken for syntax."""
    clinic = Clinic(tmp_path_factory.mktemp("reports") / "a b?c=d %20 [1] #é")
    clinic.edit('"patients"', f"'{NAME}'").ready()
    return clinic, clinic("run", "--json", "--cycle", "[/march]")


def test_run_reports_the_deployed_model(story):
    clinic, ran = story
    assert (ran.status, ran.json["outcome"]) == (0, "deployed")
    assert (ran.json["cycle"], ran.json["reasons"]) == ("[/march]", [])
    assert Path(ran.json["model"]["path"]) == clinic.serving / "1"
    assert (
        clinic("gate", clinic.serving / "1", "--json").json["digest"] == ran.json["model"]["digest"]
    )
    assert list(clinic.folder.parent.iterdir()) == [clinic.folder]
    assert clinic.ledger_file.is_file()


def test_status_gives_the_three_figures(story):
    (budget,) = story[0]("status", "--json").json["budgets"]
    assert (budget["name"], budget["epsilon_limit"], budget["delta"]) == (NAME, 8, 1e-6)
    assert (budget["used"], budget["cycles_left"]) == (pytest.approx(1 / 3, abs=1e-3), 2)
    assert story[1].json["model"]["epsilon"] <= budget["epsilon_spent"] < 8


@pytest.mark.parametrize(
    ("command", "text"), [("status", NAME), ("plan", NAME), ("init", NAME), ("history", "[/march]")]
)
def test_names_are_printed_as_they_are(story, command, text):
    assert text in story[0](command).out


def test_metrics_agree_with_status(story):
    clinic = story[0]
    (budget,) = clinic("status", "--json").json["budgets"]
    families = text_string_to_metric_families(clinic("metrics").out)
    samples = {family.name: family.samples[0] for family in families}
    assert samples["dpops_budget_used_ratio"][1:3] == ({"budget": NAME}, budget["used"])
    assert samples["dpops_budget_epsilon_spent"].value == budget["epsilon_spent"]
    assert samples["dpops_budget_cycles_left"].value == 2
    assert samples["dpops_deployed_version"].value == samples["dpops_ledger_up"].value == 1
    assert samples["dpops_model_quality"].labels["figure"] == "auc"
    assert "dpops_blocked" not in samples
    shown = samples["dpops_model_canary_epsilon_lower_bound"].value
    assert 0 <= shown < samples["dpops_model_canary_epsilon_charged"].value
    assert samples["dpops_budget_cycle_ratio"].value == pytest.approx(budget["used"], abs=1e-3)


def test_metrics_of_a_lost_ledger_say_so_and_claim_no_spend(tmp_path):
    clinic = Clinic(tmp_path, people=1).ready()
    clinic.ledger_file.unlink()
    ran = clinic("metrics")
    assert (ran.status, ran.out.splitlines()[2:]) == (2, ["dpops_ledger_up 0.0"])
