"""Projects that a release left in the middle of their work go on, and pay nothing again."""

import json
import subprocess
import sys
import tarfile
from pathlib import Path
from types import SimpleNamespace

import httpx
import numpy as np
import pytest

import dpops
from dpops.gate.findings import findings
from dpops.ledger import models
from dpops.ledger.ledger import database_of
from dpops.project.policy import Policy
from tests.monitoring.shown import serving
from tests.releases.states import FREE, answers, own_model, own_rows
from tests.support import Clinic

RELEASES = sorted(file.parent for file in Path(__file__).parent.glob("*/states.json"))
# Other values hold noise, a time, a path or a sentence, so only their types are compared.
_EXACT = {"outcome", "paid", "used", "cycle", "version", "in_force", "warm_start", "verdict"}


@pytest.fixture(scope="module", params=RELEASES, ids=lambda folder: folder.name)
def release(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(request.param / "states.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return SimpleNamespace(folder=folder, **json.loads((request.param / "states.json").read_text()))


@pytest.fixture
def stopped(release, tmp_path):
    return lambda state: Clinic(
        tmp_path / state, copy_of=SimpleNamespace(folder=release.folder / state)
    )


def differences(now, then, where=""):
    """Where a program that read the old JSON would fail on the new. More keys do no harm."""
    if where.rpartition("/")[2] in _EXACT and not isinstance(then, dict | list):
        if now != (pytest.approx(then, rel=1e-9) if isinstance(then, float) else then):
            yield f"{where} was {then}, and is {now}"
    elif isinstance(then, dict) and isinstance(now, dict):
        for key, value in then.items():
            if key in now:
                yield from differences(now[key], value, f"{where}/{key}")
            else:
                yield f"{where}/{key} is gone"
    elif isinstance(then, list) and isinstance(now, list):
        if any(isinstance(item, dict) for item in then) and len(now) < len(then):
            yield f"{where} is shorter"
        for at, pair in enumerate(zip(now, then, strict=False)):
            yield from differences(*pair, f"{where}/{at}")
    elif type(now) is not type(then) and {type(now), type(then)} != {int, float}:
        yield f"{where} was {then!r}, and is {now!r}"


def replay(clinic, stored):
    now = answers(clinic, [command for command, *_ in stored])
    assert [one[:2] for one in now] == [one[:2] for one in stored]
    pairs = zip(now, stored, strict=True)
    assert [text for new, old in pairs for text in differences(new[2], old[2], old[0])] == []
    return now


def test_the_states_of_a_release_are_kept():
    assert RELEASES


@pytest.mark.parametrize("state", FREE)
def test_a_project_goes_on_for_free_and_answers_as_it_did(release, stopped, state):
    clinic = stopped(state)
    first, *_, last = replay(clinic, release.free[state])
    assert last[2]["budgets"][0]["used"] == first[2]["budgets"][0]["used"]
    replay(clinic, release.then.get(state, []))
    assert clinic("verify").status == 0


def test_the_routes_and_metrics_remain(release, stopped):
    clinic = stopped("deployed")
    digest = clinic("status", "--json").json["serving"]["digest"]
    pages = ["", "budget?name=patients", "verification", f"models/{digest}", "health"]
    api = ["budgets", "history", "parties", "models", f"models/{digest}", "drift", f"gate/{digest}"]
    with serving(clinic) as url, httpx.Client(base_url=url, timeout=60) as client:
        for route in [*pages, *(f"api/{name}" for name in api)]:
            assert client.get(route).status_code == 200, route
        lines = client.get("metrics").text.splitlines()
    assert {line.split()[2] for line in lines if line.startswith("# TYPE")} >= set(release.metrics)


def test_an_older_airflow_can_still_ask_this_install_for_a_stage(stopped, tmp_path):
    clinic, reply = stopped("waiting"), tmp_path / "reply.json"
    request = {"stage": "gate", "project": str(clinic.file), "ledger": None, "key": "cycle-1"}
    request |= {"started_by": "airflow", "again": False, "rehearse": False}

    def ask(**changes):
        command = [sys.executable, "-m", "dpops.cycle.errand", reply]
        with subprocess.Popen(command, stdin=subprocess.PIPE, text=True) as process:
            print(json.dumps(request | changes), file=process.stdin, flush=True)
            assert process.wait() == 0
        return json.loads(reply.read_text())

    model = {"digest": "", "epsilon": 0.0, "path": None, "version": None, "serving": False}
    expected = {"outcome": "awaiting_approval", "cycle": "cycle-1", "model": model}
    expected |= {"reasons": [""], "notes": [], "rehearsal": False}
    assert list(differences(ask(), expected)) == []
    refusal = ask(key="unknown")
    assert (refusal["retry"], "has not been charged" in refusal["error"]) == (False, True)


def test_a_fit_from_a_stored_fit_s_weights_descends_from_it(stopped):
    clinic, model = stopped("fitted"), own_model()
    ledger = dpops.Ledger.open(f"sqlite:///{clinic.ledger_file}")
    earlier = clinic("history", "--json").json["history"][0]["model_epsilon"]
    model.set_weights(list(np.load(clinic.folder / "weights.npz").values()))
    one_step = dpops.DpSgd(sampling_rate=0.01, noise_multiplier=50.0, steps=1)
    charge = ledger.charge("patients", one_step, purpose="One more step")
    assert dpops.fit(model, *own_rows(0), charge=charge, people=3000).epsilon >= earlier


def test_a_card_of_tensorflow_privacy_s_needs_the_attacks_alone(stopped):
    ledger = dpops.Ledger.open(f"sqlite:///{stopped('fitted').ledger_file}")
    with database_of(ledger).read() as session:
        (model,) = models.outside_cycles(session)
        card = {key: model.card[key] for key in ("by_person", "task", "from_logits", "people")}
        stored = SimpleNamespace(
            card={"trainer": "tensorflow_privacy", **card},
            training_audit=None,
            **{name: getattr(model, name) for name in ("charge", "epsilon", "measurements")},
        )
        outcomes = [finding.outcome for finding in findings(stored, Policy(max_attack_auc=0.6))]
    assert outcomes == ["pass", "not_applicable", "not_applicable"]


def test_sharing_an_export_that_lists_its_files_warns_and_a_new_one_lists_none(stopped, tmp_path):
    clinic = stopped("deployed")
    assert clinic("allow", "lab", "--epsilon", 8, "--reason", "Agreed").status == 0
    assert clinic("run", "--again").status == 0
    old, new = (clinic("share", n, "--with", "lab", "--to", tmp_path / str(n)) for n in (1, 2))
    assert (old.status, new.status) == (0, 0)
    assert ("Warning" in old.text, "Warning" in new.text) == (True, False)
    assert "files" not in json.loads((tmp_path / "2/assets.extra/dpops.json").read_text())


def test_a_ledger_rebuilt_from_an_old_witness_keeps_its_spend_and_names_what_is_lost(stopped):
    used = (clinic := stopped("deployed")).used
    for file in clinic.ledger_file.parent.glob("ledger.db*"):
        file.unlink()
    ran = clinic("recover", "--reason", "The disk failed")
    assert "[gate] policies" in ran.text
    assert clinic.used == pytest.approx(used)


def test_a_stored_export_is_loaded_and_explained(stopped):
    clinic = stopped("deployed")
    rows = {"age": [20, 80], "dose": [200, 200], "plan": ["full"] * 2, "ward": ["north", "north"]}
    young, old = dpops.load(clinic.serving).predict(rows)["score"]
    strongest = clinic("explain", "--json").json["features"][0]
    assert (strongest["feature"], young < old) == ("age", True)
    assert strongest["points"][0]["changes"][0] < 0 < strongest["points"][-2]["changes"][0]


def test_a_stored_fit_s_export_is_loaded(stopped):
    clinic, model, (x, _) = stopped("fitted"), own_model(), own_rows(1)
    model.set_weights(list(np.load(clinic.folder / "weights.npz").values()))
    loaded = dpops.load(clinic.folder / "own/1")
    assert loaded.predict(x)["score"] == pytest.approx(model(x).numpy()[:, 0], abs=1e-6)
    with pytest.raises(dpops.InputError, match="takes inputs"):
        loaded.predict(x[:, :2])
