"""Sites as processes of their own, which reach the coordinator through Flower."""

import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

from scripts.local_airflow import free_port
from tests.sites.hospitals import Hospitals


def on_a_free_port(folder, *lines):
    """Hospitals with two features, so that a cycle has few sums."""
    hospitals = Hospitals(folder, f'address = "127.0.0.1:{free_port()}"', *lines)
    return hospitals.edit('dose = "number"\n', "").edit('ward = "category"\n', "").ready()


@contextmanager
def running(*sites):
    """Run `dpops site` for each, and give the processes once they are waiting."""
    with ExitStack() as stack:
        processes = []
        for site in sites:
            log = stack.enter_context((site.folder / "site.log").open("w"))
            command = [sys.executable, "-m", "dpops", "site", "-p", site.file]
            processes.append(stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log)))
            stack.callback(processes[-1].kill)
        for site in sites:
            wait_for_log(site, "is waiting for the coordinator")
        yield processes


def wait_for_log(site, text):
    for _ in range(1200):
        if text in (log := (site.folder / "site.log").read_text()):
            return
        time.sleep(0.1)
    raise AssertionError(f"{text!r} is not in the site's log:\n{log}")
