"""Cycles over real Flower, with each site in a process of its own."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from scipy.stats import chi2

from dpops.cycle.sites.flower import server
from scripts.local_airflow import LocalAirflow
from tests.flower.running import on_a_free_port, running
from tests.sites.hospitals import paid

ROOT = Path(__file__).parents[2]


def test_the_demo_deploys_a_model_and_is_then_blocked_at_no_cost_to_the_others():
    demo = [sys.executable, ROOT / "examples/sites/demo.py"]
    done = subprocess.run(demo, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    first, second = done.stdout.split("Quarter 2")
    assert "Deployed: version 1" in first
    assert '"west" has no room for it' in second
    for site in ("north", "south"):
        (line,) = (line for line in first.splitlines() if line.startswith(f"{site} has used 4"))
        assert line in second


def test_the_coordinator_sees_the_charged_noise_also_when_a_site_is_killed_in_mid_round(
    tmp_path, monkeypatch
):
    hospitals = on_a_free_port(tmp_path, "threshold = 2", "timeout = 20")
    noise, secure_sum = {2: [], 3: []}, server.FlowerLink.secure_sum
    send = server.InMemoryGrid.send_and_receive

    def watched(link, sites, request):
        total, left = secure_sum(link, sites, request)
        if request.name == "training":
            noise[len(left)].append(total[-4000:])
        return total, left

    def killing(grid, messages, **options):
        # West has shared its keys by now, so the others' vectors hold masks that only it cancels.
        stages = [r.get("stage") for m in messages for r in m.content.config_records.values()]
        if len(noise[3]) == 30 and "collect_masked_vectors" in stages:
            west.kill()
            west.wait()
        return send(grid, messages, **options)

    monkeypatch.setattr(server.FlowerLink, "secure_sum", watched)
    monkeypatch.setattr(server.InMemoryGrid, "send_and_receive", killing)
    with running(*hospitals.sites.values()) as (_, _, west):
        ran = hospitals.hub("run")
    assert ran.status == 0, ran.text
    assert 'the site "west" dropped out midway' in ran.out
    assert len(noise[3]) == 30
    charged = paid(hospitals.sites["north"], lambda name: name == "training")[0].mechanism
    for sites, totals in noise.items():
        # The end of each sum is the canaries', whose difference between two sums is noise alone.
        even, odd = np.array(totals[: len(totals) // 2 * 2], float).reshape(2, -1)
        squares = np.sum((even - odd) ** 2) / (2 * (charged.noise_multiplier * charged.scale) ** 2)
        # One site's noise is all that was charged, since one of any two may collude.
        assert chi2.ppf(1e-8, len(even)) < squares / sites < chi2.isf(1e-8, len(even))


def test_the_example_dag_coordinates_from_airflow(tmp_path):
    hospitals = on_a_free_port(tmp_path)
    settings = {"DPOPS_PROJECT": str(hospitals.hub.file), "DPOPS_PYTHON": sys.executable}
    airflow = LocalAirflow(tmp_path / "airflow", python=str(ROOT / ".venv/bin/python"), **settings)
    shutil.copy(ROOT / "dags/retraining_across_sites.py", airflow.dags)
    airflow.migrate()
    with running(*hospitals.sites.values()):
        ran = airflow.command("dags", "test", "retraining_across_sites")
    assert ran.returncode == 0, ran.stdout[-4000:]
    assert [party.versions for party in hospitals.everyone] == [["1"]] * 4
