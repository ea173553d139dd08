import json
import os

import dpops
from tests.ledger.admin import back_up

TRY_BOTH = """
import json
from dpops.airflow import DpopsHook
print(json.dumps([DpopsHook(name).test_connection() for name in ("whole", "restored")]))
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
