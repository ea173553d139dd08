import subprocess
from pathlib import Path

import pytest

BIN = Path(__file__).parents[1] / ".venv-base/bin"


@pytest.mark.skipif(not BIN.exists(), reason="the base install is missing: `make test` builds it")
def test_the_base_install_has_no_numpy_and_can_approve_deploy_and_report(clinic):
    assert clinic.set_gate("approvals = 1").ready()("run").status == 4

    def base(*arguments):
        return subprocess.run([BIN / "dpops", *arguments], cwd=clinic.folder, capture_output=True)

    assert not list(BIN.parent.glob("lib/*/site-packages/numpy"))
    for command in ("approve --name ada --reason Fine", "deploy", "gate serving/clinic/1"):
        assert base(*command.split()).returncode == 0
    for command in ("status", "history", "metrics", "report"):
        assert base(command).returncode == 0

    refused = base("run", "--again")
    assert refused.returncode == 2
    advised = b" ".join(refused.stderr.split()).partition(b" -m pip install ")[2]
    assert (b"'tensorflow>=" in advised, b"dpops" in advised) == (True, False)
    assert clinic.used == pytest.approx(1 / 3)
