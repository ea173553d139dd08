"""Building and installing the wheel, outside the checkout."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
UV = ROOT / ".tools/bin/uv"


def run(*command, cwd, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        command, cwd=cwd, env=environment | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def build(source, folder, *options):
    """Built from the source distribution, so a file that either lacks is missed."""
    run(UV, "build", "--python", sys.executable, "--out-dir", folder, *options, source, cwd=folder)
    (wheel,) = folder.glob("*.whl")
    return wheel


def install(folder, *requirements):
    """Make an environment in the folder, and return its interpreter."""
    python = folder / "env/bin/python"
    run(UV, "venv", "--python", sys.executable, "env", cwd=folder)
    run(UV, "pip", "install", "--python", python, *requirements, cwd=folder)
    return python
