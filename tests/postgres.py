"""A PostgreSQL server of the tests' own, on 127.0.0.1."""

import itertools
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest


def program(name):
    """Debian keeps the server's programs off the PATH, in a folder for each version."""
    debian = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    initdb = shutil.which("initdb") or max(debian, key=lambda p: float(p.parts[-3]), default=None)
    if not initdb:
        pytest.skip("PostgreSQL is not installed")
    return Path(initdb).resolve().with_name(name)


class Server:
    """Use it in a `with`. Keywords are the server's settings."""

    user = "dpops"

    def __init__(self, **settings):
        self.password = secrets.token_hex(8)
        self._settings, self._process, self._numbers = settings, None, itertools.count(1)
        # The server refuses to run as root.
        owner = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
        self._as = (
            {"user": owner.pw_uid, "group": owner.pw_gid, "extra_groups": []} if owner else {}
        )

    def __enter__(self):
        initdb = program("initdb")
        # Not under pytest's folder, which another user cannot enter and is too deep for a socket.
        self.folder = Path(tempfile.mkdtemp(prefix="dpops-postgres-"))
        try:
            (self.folder / "password").write_text(self.password)
            if self._as:
                for path in (self.folder, self.folder / "password"):
                    os.chown(path, self._as["user"], self._as["group"])
            options = ["--auth=scram-sha-256", "--pwfile=password", "--no-sync", "--no-locale"]
            command = [initdb, *options, "--encoding=UTF8", f"--username={self.user}", "data"]
            subprocess.run(command, cwd=self.folder, stdout=subprocess.PIPE, check=True, **self._as)
            with socket.create_server(("127.0.0.1", 0)) as free:
                self.port = free.getsockname()[1]
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self._process:
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait()
        shutil.rmtree(self.folder)

    def start(self):
        """Start, or start again on the same port and data, and wait until it answers."""
        import psycopg

        settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": self.folder,
            # A killed server would leave the default kind behind in /dev/shm.
            "dynamic_shared_memory_type": "mmap",
            **self._settings,
        }
        command = [program("postgres"), "-D", "data", *(f"--{k}={v}" for k, v in settings.items())]
        with (self.folder / "log").open("a") as log:
            self._process = subprocess.Popen(
                command, cwd=self.folder, stdout=log, stderr=log, **self._as
            )
        deadline = time.monotonic() + 120
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(psycopg.OperationalError):
                self.sql("SELECT 1")
                return
            time.sleep(0.05)
        raise RuntimeError(f"PostgreSQL did not start:\n{(self.folder / 'log').read_text()}")

    def kill(self):
        """Send SIGKILL to the server and each of its processes, which share no process group."""
        import psutil

        self._process.send_signal(signal.SIGSTOP)
        children = psutil.Process(self._process.pid).children(recursive=True)
        for process in (*children, self._process):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._process.wait()
        self._process = None
        for child in children:
            with suppress(psutil.NoSuchProcess):
                while child.status() != psutil.STATUS_ZOMBIE:
                    time.sleep(0.01)

    def restart(self):
        self.kill()
        self.start()

    def url(self, database):
        return f"postgresql://{self.user}:{self.password}@127.0.0.1:{self.port}/{database}"

    def new_database(self, **defaults):
        """The address of an empty database. Keywords are the settings that its sessions get."""
        name = f"database_{next(self._numbers)}"
        self.sql(f"CREATE DATABASE {name}")
        for setting, value in defaults.items():
            self.sql(f"ALTER DATABASE {name} SET {setting} = '{value}'")
        return self.url(name)

    def sql(self, statement, url=None):
        import psycopg

        with psycopg.connect(url or self.url("postgres"), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None


@contextmanager
def pooled(server, url):
    """The address of the same database behind PgBouncer, in transaction mode with one backend."""
    bouncer = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    if not bouncer:
        pytest.skip("PgBouncer is not installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (server.folder / "users").write_text(f'"{server.user}" "{server.password}"\n')
    (server.folder / "pgbouncer.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={server.port}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = scram-sha-256\nauth_file = users\n"
        "pool_mode = transaction\ndefault_pool_size = 1\n"
    )
    command = [bouncer, "--quiet", "pgbouncer.ini"]
    with subprocess.Popen(command, cwd=server.folder, **server._as) as process:
        try:
            while process.poll() is None:
                with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            yield url.replace(f":{server.port}/", f":{port}/")
        finally:
            process.kill()
