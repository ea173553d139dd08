"""The files of deploy/, and the programs that read them."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def program(name):
    places = os.pathsep.join([str(ROOT / ".tools/compose/bin"), os.environ["PATH"]])
    return shutil.which(name, path=places) or pytest.skip(f"{name} is absent; see .ci/programs")


def run(name, *arguments, **options):
    command = [program(name), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def read(name):
    return yaml.safe_load((DEPLOY / name).read_text(encoding="utf-8"))


def rules():
    return [rule for group in read("prometheus/alerts.yml")["groups"] for rule in group["rules"]]


def dashboard():
    return json.loads((DEPLOY / "grafana/dashboards/dpops.json").read_text(encoding="utf-8"))
