"""The compose file is checked and not started, which would take a container engine."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import dpops
from tests.monitoring.deploy_files import DEPLOY, ROOT, dashboard, read, run

SECRETS = ("AIRFLOW_JWT_SECRET", "DPOPS_TOKEN", "GRAFANA_PASSWORD", "POSTGRES_PASSWORD")
COUNT = dpops.Gaussian(noise_multiplier=20)


def compose(without=None):
    given = {name: f"the-{name}" for name in SECRETS if name != without}
    environment = {"PATH": os.environ["PATH"], "DPOPS_PROJECT_FOLDER": "/srv/clinic", **given}
    files = ("--env-file", os.devnull, "--file", DEPLOY / "compose.yml")
    return run("docker-compose", *files, "config", "--format", "json", env=environment)


@pytest.fixture(scope="module")
def services():
    ran = compose()
    assert (ran.returncode, ran.stderr) == (0, "")
    return json.loads(ran.stdout)["services"]


def address(services):
    return services["scheduler"]["environment"]["DPOPS_LEDGER"]


def under(folder, text):
    """The text, with the volumes' paths in the containers turned into folders here."""
    return re.sub(r"/(ledger|witness)(?=/|$)", lambda path: f"{folder}{path[0]}", text)


def funded(url):
    ledger = dpops.Ledger.create(url)
    ledger.create_budget("patients", epsilon=1, delta=1e-6, typical=COUNT)
    return ledger


def pay(url):
    dpops.Ledger.open(url).charge("patients", COUNT, purpose="counting")


def restore_the_ledgers_volume(folder):
    shutil.rmtree(folder / "ledger")
    shutil.copytree(folder / "backup", folder / "ledger")


@pytest.mark.parametrize("secret", SECRETS)
def test_no_secret_has_a_default(secret):
    ran = compose(without=secret)
    assert ran.returncode != 0
    assert secret in ran.stderr


def test_ports_are_published_on_loopback_only(services):
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}


def test_the_exporter_shares_the_ledger_and_cannot_see_the_data(services):
    exporter = services["dpops"]
    for service in (service for service in services.values() if "build" in service):
        assert service["environment"]["DPOPS_LEDGER"] == address(services)
        mounted = {(volume["source"], volume["target"]) for volume in service["volumes"]}
        assert {("ledger", "/ledger"), ("witness", "/witness")} <= mounted
    bound = {volume["source"] for volume in exporter["volumes"] if volume["type"] == "bind"}
    assert bound == {"/srv/clinic/dpops.toml", "/srv/clinic/dpops.lock"}


def test_a_restore_of_the_ledgers_whole_volume_is_noticed(services, tmp_path):
    url = under(tmp_path, address(services))
    funded(url)
    shutil.copytree(tmp_path / "ledger", tmp_path / "backup")
    pay(url)
    restore_the_ledgers_volume(tmp_path)
    with pytest.raises(dpops.Blocked, match="behind its witness"):
        pay(url)


def test_the_manuals_upgrade_keeps_what_the_witness_saw_under_0_1_0(services, tmp_path):
    before = under(tmp_path, "sqlite:////ledger/ledger.db")
    funded(before)
    shutil.copytree(tmp_path / "ledger", tmp_path / "backup")
    pay(before)

    url = under(tmp_path, address(services))
    (tmp_path / "witness").mkdir()
    with pytest.raises(dpops.LedgerError, match="missing"):
        pay(url)
    manual = (ROOT / "docs/monitoring.md").read_text(encoding="utf-8")
    (move,) = re.findall(r"scheduler sh -c '(.*)'", manual)
    subprocess.run(["sh", "-c", under(tmp_path, move)], check=True)
    assert dpops.Ledger.open(url).verify().ok

    # The backup brings an old witness back, and moving again must not let it replace the true one.
    restore_the_ledgers_volume(tmp_path)
    subprocess.run(["sh", "-c", under(tmp_path, move)], check=False)
    with pytest.raises(dpops.Blocked, match="behind its witness"):
        pay(url)


def test_the_images_user_owns_the_folder_of_each_volume(services):
    """A new volume takes its owner from the image's folder, and is root's if there is none."""
    owned = re.search(
        r"install --directory --owner dpops (.*)", (DEPLOY / "Dockerfile").read_text()
    )
    volumes = services["scheduler"]["volumes"]
    assert {volume["target"] for volume in volumes} <= set(owned[1].split())


def test_the_services_name_each_other_rightly(services):
    prometheus = read("prometheus/prometheus.yml")
    (job,), (manager,) = prometheus["scrape_configs"], prometheus["alerting"]["alertmanagers"]
    (source,) = read("grafana/provisioning/datasources/prometheus.yml")["datasources"]
    addresses = [part["static_configs"][0]["targets"][0] for part in (job, manager)]
    for address in (*addresses, source["url"].removeprefix("http://")):
        name, port = address.split(":")
        assert services[name]["ports"][0]["target"] == int(port)
    (secret,) = services["prometheus"]["secrets"]
    assert Path(job["authorization"]["credentials_file"]) == Path("/run/secrets", secret["source"])
    assert {panel["datasource"]["uid"] for panel in dashboard()["panels"]} == {source["uid"]}


def test_the_image_copies_only_what_exists_and_is_let_through():
    lines = (DEPLOY / "Dockerfile").read_text().splitlines()
    copied = {name for line in lines if line.startswith("COPY") for name in line.split()[1:-1]}
    ignore = (DEPLOY / "Dockerfile.dockerignore").read_text().splitlines()
    assert copied == {line[1:] for line in ignore if line.startswith("!")}
    assert all((ROOT / name).exists() for name in copied)
