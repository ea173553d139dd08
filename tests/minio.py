"""A MinIO server of the tests' own, on 127.0.0.1, with dummy keys."""

import itertools
import os
import secrets
import shutil
import subprocess
import tempfile
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest

from dpops.stores.bucket import Bucket
from dpops.stores.login import Login
from scripts.local_airflow import free_port

PROGRAM = shutil.which("minio") or Path(__file__).parents[1] / ".tools/minio/bin/minio"
# With these, a client that a test forgot to point at its own server still reaches no other.
NOWHERE = {
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "MLFLOW_DISABLE_TELEMETRY": "true",
}


def answers(url):
    with suppress(OSError), urllib.request.urlopen(url, timeout=5):
        return True
    return False


class Minio:
    """Use it in a `with`."""

    user = "dummy-user"

    def __init__(self):
        self.password, self._numbers = secrets.token_hex(12), itertools.count(1)
        self._process = None

    def __enter__(self):
        if not Path(PROGRAM).exists():
            pytest.skip("MinIO is not installed: `.ci/programs` installs it")
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="dpops-minio-")), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder)

    def start(self):
        """Start, or start again on the same port and data, unless it is running."""
        if self._process and self._process.poll() is None:
            return
        variables = {
            "HOME": str(self.folder),
            "MINIO_ROOT_USER": self.user,
            "MINIO_ROOT_PASSWORD": self.password,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CALLHOME_ENABLE": "off",
        }
        command = [PROGRAM, "server", "--quiet", "--address", f"127.0.0.1:{self.port}", "data"]
        with (self.folder / "log").open("a") as log:
            self._process = subprocess.Popen(
                command, cwd=self.folder, env=variables, stdout=log, stderr=log
            )
        deadline = time.monotonic() + 120
        while not answers(f"{self.url}/minio/health/cluster"):
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"MinIO did not start:\n{(self.folder / 'log').read_text()}")
            time.sleep(0.05)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def login(self, url=None):
        return Login(self.user, self.password, extra={"endpoint_url": url or self.url})

    @property
    def fs(self):
        return Bucket("s3://", self.login()).fs

    def new_bucket(self):
        self.fs.mkdir(name := f"bucket-{next(self._numbers)}")
        return f"s3://{name}"

    def use(self, patch, url=None, password=None):
        """Put the server in the environment, where the command line finds it."""
        patch.setenv("AWS_ACCESS_KEY_ID", self.user)
        patch.setenv("AWS_SECRET_ACCESS_KEY", password or self.password)
        patch.setenv("AWS_ENDPOINT_URL", url or self.url)
        type(self.fs).clear_instance_cache()
