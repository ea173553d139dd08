"""Projects stopped in the middle of their work, and the commands with which each goes on.

    python -m tests.releases.states FOLDER

stores them for the installed version, with what that version answered to those commands. FOLDER
must not exist. Its path is kept in the ledgers, so choose one that says nothing about you.
"""

import json
import os
import shlex
import sys
import tarfile
from contextlib import chdir
from importlib.metadata import version
from pathlib import Path

import numpy as np

import dpops
from tests.support import Clinic, dpops_command

# A whole second, since an archive does not keep a file's time to the nanosecond.
_DELIVERED = 1_790_000_000
_LASTING = "approval_days = 3650"
_DRIFT = "drift later/2.csv --json"
_AUDIT = "audit --model serving/clinic/1 --members visits/1.csv --non-members later/2.csv"
_AUDIT += " --share 0.02 --json"
_TRIAL = "tradeoff --epsilon 1 --spend --json"
_RUN, _STATUS = "run --json", "status --json"

# The questions that were paid for are asked again first, and each must be answered for free.
FREE = {
    "deployed": [_RUN, "run --cycle nightly --json", _DRIFT, _AUDIT, _TRIAL],
    "charged": ["stage train --json", "stage measure --json", "stage gate --json", _RUN, _RUN],
    "trained": [_RUN, _RUN],
    "waiting": [_RUN, "approve --name ann --reason Agreed --json", _RUN, _RUN],
    "loosening": [_RUN, "approve --policy --name bob --reason Agreed --json", _RUN, _RUN],
    "fitted": ["gate own/1 --json"],
}
# Together with those above, these are all of the commands that print JSON, but for `worker`.
THEN = {
    "deployed": [
        *(f"{name} --json" for name in ("plan", "init", "history", "report", "verify", "deploy")),
        "gate serving/clinic/1 --json",
        "allow university --epsilon 7 --reason Agreed",
        "share 1 --with university --to outbox",
        "spend laplace --noise-multiplier 100 --purpose Visits --key k --json",
        "spend laplace --noise-multiplier 100 --purpose Visits --key k --json",
        "parties --json",
        "run --again --json",
        "rollback --json",
        "reject --reason Doubts --json",
        "amend --epsilon 9 --reason Agreed --json",
    ],
}


def own_model():
    import keras

    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1, "sigmoid")])
    model.compile(keras.optimizers.SGD(0.5), "binary_crossentropy")
    return model


def own_rows(seed):
    x = np.random.default_rng(seed).normal(size=(3000, 3)).astype("float32")
    return x, (x[:, 0] > 0).astype("float32")


def run(clinic, command):
    with chdir(clinic.folder):
        return dpops_command(*shlex.split(command))


def answers(clinic, commands):
    """Each command, with its exit status and its JSON."""
    ran = [(command, run(clinic, command)) for command in commands]
    return [[c, one.status, one.json if "--json" in c else None] for c, one in ran]


def _deployed(clinic):
    clinic.edit("[training]", "[drift]\nshare = 0.1\nchecks = 2\n[training]")
    later = clinic.add_visits(6000)
    (clinic.folder / "later").mkdir()
    os.utime(later.rename(clinic.folder / "later/2.csv"), (_DELIVERED, _DELIVERED))
    return ["init", _RUN, _DRIFT, _AUDIT, _TRIAL]


def _waiting(clinic):
    clinic.set_gate("approvals = 1", _LASTING)
    return ["init", _RUN]


def _loosening(clinic):
    clinic.set_gate("approvals = 2", "min_auc = 0.999", _LASTING).ready()
    run(clinic, _RUN)
    clinic.set_gate(_LASTING)
    return ["approve --policy --name ann --reason Agreed"]


def _fitted(clinic):
    ledger = dpops.Ledger.open(f"sqlite:///{clinic.ready().ledger_file}")
    training = dpops.DpSgd(sampling_rate=0.1, noise_multiplier=2.0, steps=20)
    model, members = own_model(), own_rows(0)
    charge = ledger.charge("patients", training, purpose="A model of our own")
    trained = dpops.fit(model, *members, charge=charge, people=3000)
    charge = ledger.charge("patients", dpops.Gaussian(noise_multiplier=2.0), purpose="Its figures")
    trained.measure(members, own_rows(1), charge=charge)
    trained.deploy(clinic.folder / "own")
    np.savez(clinic.folder / "weights.npz", *model.get_weights())
    return []


_STOPPED_BY = {
    "deployed": _deployed,
    "charged": lambda _: ["init", "stage charge"],
    "trained": lambda _: ["init", "stage charge", "stage train"],
    "waiting": _waiting,
    "loosening": _loosening,
    "fitted": _fitted,
}


def _anonymous(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


def _store(folder, release):
    os.environ["DPOPS_USER"] = "starter"
    clinics = {state: Clinic(folder / state) for state in _STOPPED_BY}
    for state, clinic in clinics.items():
        os.utime(clinic.folder / "visits/1.csv", (_DELIVERED, _DELIVERED))
        for command in _STOPPED_BY[state](clinic):
            ran = run(clinic, command)
            assert ran.status in (0, 4), ran.text
    with tarfile.open(release / "states.tar.xz", "x:xz") as archive:
        for state in clinics:
            archive.add(folder / state, state, filter=_anonymous)
    lines = run(clinics["deployed"], "metrics").out.splitlines()
    answered = {
        "metrics": sorted(line.split()[2] for line in lines if line.startswith("# TYPE")),
        "free": {s: answers(clinics[s], [_STATUS, *FREE[s], _STATUS]) for s in FREE},
        "then": {state: answers(clinics[state], THEN[state]) for state in THEN},
    }
    (release / "states.json").write_text(json.dumps(answered) + "\n")


if __name__ == "__main__":
    _store(Path(sys.argv[1]).absolute(), Path(__file__).absolute().with_name(version("dpops")))
