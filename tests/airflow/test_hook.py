import json
import os

import dpops
from tests.ledger.admin import back_up

TRY_BOTH = """
import json
from dpops.airflow import DpopsHook
print(json.dumps([DpopsHook(name).test_connection() for name in ("whole", "restored")]))
"""
TYPED_PASSWORDS = """
import json
from airflow.sdk._shared.secrets_masker import redact
from dpops.airflow import DpopsHook
hooks = [DpopsHook(name) for name in ("before_host", "as_option")]
print(json.dumps([[h.ledger_url(), redact(h.ledger_url()), *h.test_connection()] for h in hooks]))
"""
BROWSE = """
import json
from fastapi.testclient import TestClient
from dpops.airflow.pages import app
app.dependency_overrides[app.router.dependencies[0].dependency] = lambda: None
paths = ("/", "/cycle?key=a", "/projects/clinic/", "/projects/clinic/api/budgets")
client = TestClient(app, raise_server_exceptions=False)
print(json.dumps([[(got := client.get(path)).status_code, got.text] for path in paths]))
"""


def test_a_connection_to_a_ledger_behind_its_witness_fails_its_test(in_python, tmp_path):
    variables, ledgers = {"AIRFLOW_HOME": str(tmp_path)}, {}
    for name in ("whole", "restored"):
        url = f"sqlite:///{tmp_path}/{name}.db?witness={tmp_path}/witness"
        connection = {"conn_type": "dpops", "extra": {"ledger": url}}
        variables[f"AIRFLOW_CONN_{name.upper()}"] = json.dumps(connection)
        ledgers[name] = dpops.Ledger.create(url)
    restore, typical = back_up(url, tmp_path), dpops.Gaussian(noise_multiplier=20)
    ledgers["restored"].create_budget("b", epsilon=1, delta=1e-6, unit="patient", typical=typical)
    restore()

    whole, (passed, why) = json.loads(in_python(TRY_BOTH, env=os.environ | variables))
    assert whole == [True, f"Found the ledger {ledgers['whole'].identity}."]
    assert (passed, "behind its witness" in why) == (False, True)


def test_a_password_in_the_url_still_works_but_is_masked_and_fails_the_connections_test(
    in_python, tmp_path
):
    # No server listens in this folder, so nothing can be reached.
    urls = {
        "BEFORE_HOST": f"postgresql://writer:correct-horse@/dpops?host={tmp_path}",
        "AS_OPTION": f"postgresql:///dpops?host={tmp_path}&password=battery-staple",
    }
    variables = {
        f"AIRFLOW_CONN_{name}": json.dumps({"conn_type": "dpops", "extra": {"ledger": url}})
        for name, url in urls.items()
    }
    variables["AIRFLOW_HOME"] = str(tmp_path)
    found = json.loads(in_python(TYPED_PASSWORDS, env=os.environ | variables))
    for password, one in zip(("correct-horse", "battery-staple"), found, strict=True):
        url, logged, passed, why = one
        assert password in url
        assert password not in logged + why
        assert (passed, "put it in the Password field" in why) == (False, True)


def test_the_pages_name_a_connection_that_is_missing(in_python, clinic, tmp_path):
    variables = {
        "AIRFLOW_HOME": str(tmp_path),
        "AIRFLOW__DPOPS__PROJECTS": str(clinic.file),
        "AIRFLOW__DPOPS__CONN_ID": "mistyped",
    }
    answers = json.loads(in_python(BROWSE, env=os.environ | variables))
    assert [status for status, _ in answers] == [503] * 4
    assert all("[dpops] conn_id" in text and "mistyped" in text for _, text in answers)
