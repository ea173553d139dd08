"""Store what this release writes, for every later one to open.

    python -m tests.releases.make FOLDER

FOLDER must not exist. Its path is kept in the ledger, so choose one that says nothing about you.
"""

import json
import os
import shutil
import sys
import tarfile
from importlib.metadata import version
from pathlib import Path

from tests.renewing import deliver, renewing_clinic

os.environ["DPOPS_USER"] = "starter"
folder = Path(sys.argv[1]).absolute()
clinic = renewing_clinic(folder, cycles=2, min_people=2000)
clinic.edit(
    "delta = 1e-6", 'delta = 1e-6\ndelta_aside = 1e-7\npurposes = ["Flag generated patients"]'
)
clinic.set_gate("approvals = 1").ready()
deliver(clinic, 1, range(4000))
signed, purpose = ("--name", "officer", "--reason", "Agreed"), "Flag generated patients"


def run(*command, status=0):
    ran = clinic(*command)
    assert ran.status == status, ran.text
    return ran


run("allow", "university", "--epsilon", 7.9, *signed)
run("spend", "approx-dp", "--epsilon", 0.05, "--delta", 1e-8, "--purpose", purpose, "--key", "k")
run("opt-out", 7)
run("run", status=4)
run("approve", *signed)
run("deploy")
run("share", 1, "--with", "university", "--to", folder / "outbox")
run("drift", deliver(clinic, 2, range(3000, 7000)))
run("amend", "--epsilon", 9, *signed)
clinic.edit("epsilon = 8.0", "epsilon = 9.0")

release = Path(__file__).with_name(version("dpops"))
release.mkdir()
shown = {name: run(name, "--json").json for name in ("status", "history", "parties", "verify")}
shown["predict"] = run("predict", deliver(clinic, "few", range(3))).out
(release / "shown.json").write_text(json.dumps(shown) + "\n")
for name in ("dpops.toml", "dpops.lock"):
    shutil.copy(folder / name, release)


def anonymous(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


with tarfile.open(release / "ledger.tar.xz", "w:xz") as archive:
    archive.add(folder / ".dpops", ".dpops", filter=anonymous)
