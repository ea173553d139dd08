import socket
from unittest import mock

import httpx
import pytest

from tests.monitoring.shown import NAME, PROSE, Document, awkward_clinic, serving
from tests.support import Clinic

TOKEN = "a-long:random-text"


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    folder = tmp_path_factory.mktemp("api") / "clinic"
    return Clinic(folder, copy_of=awkward_clinic(tmp_path_factory))


@pytest.fixture(scope="module")
def client(clinic):
    with serving(clinic) as url, httpx.Client(base_url=url, timeout=60) as client:
        yield client


@pytest.fixture(scope="module")
def guarded(clinic):
    with serving(clinic, TOKEN) as url:
        yield url


def test_the_api_says_what_the_commands_say(client, clinic):
    assert client.base_url.host == "127.0.0.1"
    assert (
        client.get("/api/budgets").json()["budgets"] == clinic("status", "--json").json["budgets"]
    )
    assert client.get("/api/history").json() == clinic("history", "--json").json
    assert client.get("/api/drift").json()["attack_trend"]["models"] == 2
    first, second = client.get("/api/models").json()["models"]
    assert (first["serving"], second["serving"]) == (True, False)
    assert client.get(f"/api/models/{first['digest']}").json() == first


def test_history_holds_approvals(clinic):
    given = [paid["approvals"] for paid in clinic("history", "--json").json["history"]]
    assert [(a["approved"], a["name"], a["reason"], a["authenticated"]) for (a,) in given] == [
        (True, NAME, PROSE, False),
        (False, NAME, PROSE, False),
    ]


def test_the_gate_answers_for_a_digest_and_writes_nothing(client, clinic):
    before = clinic.ledger_file.read_bytes()
    told = clinic("gate", clinic.serving / "1", "--json").json
    assert client.get(f"/api/gate/{told['digest']}").json() == told
    assert client.get(f"/api/gate/{'0' * 64}").json()["verdict"] == "blocked"
    clinic.edit("approvals = 1", "approvals = 2")
    stricter = client.get(f"/api/gate/{told['digest']}").json()
    clinic.edit("approvals = 2", "approvals = 1")
    assert (told["verdict"], stricter["verdict"]) == ("pass", "awaiting_approval")
    assert clinic.ledger_file.read_bytes() == before


def test_bad_requests_are_refused(client):
    assert client.get("/api/gate/abc").status_code == 422
    assert client.get("/api/models/abc").status_code == 404
    assert client.get("/api/history", params={"budget": "other"}).status_code == 404
    assert client.post("/api/budgets").status_code == 405


@pytest.mark.parametrize("path", ["/", "/metrics", "/api/budgets"])
def test_without_a_token_only_loopback_names_are_served(client, path):
    assert client.get(path, headers={"Host": "localhost:9464"}).status_code == 200
    for host in ("other.invalid", "localhost.other.invalid", "127.0.0.1.other.invalid:9464"):
        assert client.get(path, headers={"Host": host}).status_code == 403


@pytest.mark.parametrize("path", ["/", "/metrics", "/api/budgets"])
def test_with_a_token_everything_but_health_needs_it(guarded, path):
    for wrong in (b"", b"Bearer", b"Bearer wrong", b"Bearer \xe9", b"Basic \xe9", b"Basic a"):
        assert httpx.get(guarded + path, headers={"Authorization": wrong}).status_code == 401
    assert httpx.get(guarded + path, headers={"Authorization": f"Bearer {TOKEN}"}).is_success
    assert httpx.get(guarded + path, auth=("anyone", TOKEN)).is_success
    assert httpx.get(f"{guarded}/health").json() == {"status": "ok"}


def test_a_browser_gives_the_token_as_a_password(guarded):
    page = Document.in_chromium(guarded.replace("//", f"//anyone:{TOKEN}@"))
    assert "burn-down" in page.values("id")


@pytest.mark.parametrize("host", ["0.0.0.0", "::", ""])
def test_another_host_needs_a_token(clinic, monkeypatch, host):
    monkeypatch.setenv("DPOPS_TOKEN", " ")
    with mock.patch("socket.create_server", side_effect=AssertionError("it would listen")):
        ran = clinic("serve", "--host", host)
    assert (ran.status, "DPOPS_TOKEN" in ran.err) == (2, True)


def test_a_port_in_use_is_bad_input(clinic):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ran = clinic("serve", "--port", taken.getsockname()[1])
    assert (ran.status, "Cannot listen" in ran.err) == (2, True)
