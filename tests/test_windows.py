"""What someone on Windows is told. Hiding the module `fcntl` stands in for that system."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import dpops

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))
SCRIPT = PROJECT["project"]["scripts"]["dpops"]


@pytest.mark.parametrize(
    "start",
    [
        f"import pkgutil; pkgutil.resolve_name({SCRIPT!r})()",
        "import runpy; runpy.run_module('dpops', run_name='__main__')",
    ],
    ids=["dpops", "python -m dpops"],
)
def test_the_command_names_the_cause_and_the_remedy_with_no_traceback(start):
    code = f"import sys; sys.modules['fcntl'] = None; {start}"
    ran = subprocess.run([sys.executable, "-c", code, "status"], capture_output=True, text=True)
    assert ran.returncode == 2
    assert ran.stderr.startswith("Error: dpops does not run on Windows")
    assert "WSL" in ran.stderr


@pytest.mark.parametrize("name", ["Ledger", "fit", "run_audit", "run_cycle"])
def test_python_raises_the_same_refusal(name, monkeypatch):
    monkeypatch.setitem(sys.modules, "fcntl", None)
    # Undoing another test's patch of this name leaves it in the module, where no check is made.
    monkeypatch.delitem(vars(dpops), name, raising=False)
    with pytest.raises(dpops.InputError, match="does not run on Windows"):
        getattr(dpops, name)
