"""Deployments that are cut short at each of their writes to a server behind a proxy."""

import multiprocessing
import os
import signal
import sys
from itertools import count

import dpops
from dpops.ledger import cycles, database
from dpops.project import lock
from tests.support import dpops_command

# Each worker is forked from a process that has made the slow imports.
_WORKERS = multiprocessing.get_context("forkserver")
_WORKERS.set_forkserver_preload([__name__, "s3fs", "mlflow", "tests.conftest"])


def with_a_model_waiting(clinic):
    """Deploy version 1, and train and measure a second model."""
    clinic.ready(cycles=1)
    for stage in (("charge", "--again"), ("train",), ("measure",)):
        assert clinic("stage", *stage).status == 0
    return clinic


def _deploy(file, environment):
    os.environ.update(environment)
    sys.exit(dpops_command("deploy", "-p", file).status)


def deployments_cut_short(clinic, proxy, cut):
    """Deploy until it succeeds, and yield after each failure.

    The nth attempt calls `cut(worker)` once the server has carried out its nth write.
    """
    for step in count(1):
        worker = _WORKERS.Process(target=_deploy, args=(clinic.file, dict(os.environ)))
        writes = count(1)

        def after(request, worker=worker, writes=writes, step=step):
            if request.writes and next(writes) == step:
                cut(worker)

        proxy.after = after
        worker.start()
        worker.join()
        proxy.after = lambda request: None
        if _deployed(clinic):
            return
        assert worker.exitcode in (2, -signal.SIGKILL)
        yield step


def _deployed(clinic):
    with lock.open_ledger(clinic.project).read() as session:
        return len(cycles.deployments(session, clinic.project.name)) > 1


def kill(worker):
    os.kill(worker.pid, signal.SIGKILL)


def charges_during_uploads(clinic, proxy, monkeypatch, is_upload):
    """At each transfer of a model, charge the ledger, which fails at once if it is locked."""
    monkeypatch.setattr(database, "_WAIT_SECONDS", 0)
    ledger, paid = dpops.Ledger.open(clinic.project.ledger_url), []
    ledger.create_budget("others", epsilon=5, delta=1e-6)

    def charge(request):
        if is_upload(request):
            paid.append(False)
            ledger.charge("others", dpops.Gaussian(noise_multiplier=100), purpose="A count")
            paid[-1] = True

    proxy.before = charge
    for command in ("deploy", "status", "run"):
        ran = clinic(command)
        assert ran.status == 0, ran.text
    return paid
