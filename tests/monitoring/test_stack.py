"""The compose file is checked and not started, which would take a container engine."""

import json
import os
from pathlib import Path

import pytest

from tests.monitoring.deploy_files import DEPLOY, ROOT, dashboard, read, run

SECRETS = ("AIRFLOW_JWT_SECRET", "DPOPS_TOKEN", "GRAFANA_PASSWORD", "POSTGRES_PASSWORD")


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


@pytest.mark.parametrize("secret", SECRETS)
def test_no_secret_has_a_default(secret):
    ran = compose(without=secret)
    assert ran.returncode != 0
    assert secret in ran.stderr


def test_ports_are_published_on_loopback_only(services):
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}


def test_the_exporter_shares_the_ledger_and_cannot_see_the_data(services):
    exporter, scheduler = services["dpops"], services["scheduler"]
    for service in (exporter, scheduler):
        assert service["environment"]["DPOPS_LEDGER"] == "sqlite:////ledger/ledger.db"
        assert ("ledger", "/ledger") in [(v["source"], v["target"]) for v in service["volumes"]]
    bound = {volume["source"] for volume in exporter["volumes"] if volume["type"] == "bind"}
    assert bound == {"/srv/clinic/dpops.toml", "/srv/clinic/dpops.lock"}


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
