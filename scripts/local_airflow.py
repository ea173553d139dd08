"""A throwaway Airflow on 127.0.0.1. Run as a program, it serves dags/ on the demo population."""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

HERE = Path(__file__).resolve().parent
USERS = {"engineer": "admin", "officer": "user", "auditor": "user"}
# The scheduler's and the triggerer's log servers would listen on every interface.
_COMPONENTS = (
    ("api-server", "--host", "127.0.0.1"),
    ("scheduler", "--skip-serve-logs"),
    ("triggerer", "--skip-serve-logs"),
    ("dag-processor",),
)


def free_port(preferred: int = 0) -> int:
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", preferred))
        except OSError:
            probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@contextmanager
def stopped_afterwards(
    processes: list[subprocess.Popen[bytes]],
) -> Iterator[list[subprocess.Popen[bytes]]]:
    """Each process in the list, by then, must lead a group of its own."""
    try:
        yield processes
    finally:
        for process in processes:
            process.send_signal(signal.SIGINT)
        for process in processes:
            with suppress(subprocess.TimeoutExpired):
                process.wait(10)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


class LocalAirflow:
    def __init__(
        self, home: Path, python: str = sys.executable, port: int = 0, **variables: str
    ) -> None:
        self.home, self._python = home, python
        port = free_port(port)
        self.url = f"http://127.0.0.1:{port}"
        self.passwords = {user: secrets.token_urlsafe(9) for user in USERS}
        self.dags = home / "dags"
        self.dags.mkdir(parents=True)
        (home / "simple_auth_manager_passwords.json.generated").write_text(
            json.dumps(self.passwords)
        )
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("AIRFLOW", "DPOPS"))}
        self.environment: Mapping[str, str] = {
            **inherited,
            "PATH": f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}",
            "AIRFLOW_HOME": str(home),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
            "AIRFLOW__CORE__PARALLELISM": "2",
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": ",".join(map(":".join, USERS.items())),
            "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"{self.url}/execution/",
            "AIRFLOW__API__BASE_URL": self.url,
            "AIRFLOW__API__PORT": str(port),
            "AIRFLOW__API_AUTH__JWT_SECRET": secrets.token_hex(64),
            "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "300",
            **variables,
        }

    def command(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [self._python, "-m", "airflow", *arguments],
            env=self.environment,
            cwd=self.home,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )

    def migrate(self) -> None:
        if (done := self.command("db", "migrate")).returncode:
            raise RuntimeError(done.stdout)

    @contextmanager
    def running(self) -> Iterator[None]:
        self.migrate()
        with stopped_afterwards([]) as processes:
            for component in _COMPONENTS:
                processes.append(self.start(*component))
            self._wait_until_healthy(processes)
            yield

    def start(self, name: str, *options: str, **variables: str) -> subprocess.Popen[bytes]:
        environment = {**self.environment, **variables}
        home = Path(environment["AIRFLOW_HOME"])
        with (home / f"{name}.log").open("wb") as log:
            return subprocess.Popen(
                [self._python, "-m", "airflow", name, *options],
                env=environment,
                cwd=home,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def _wait_until_healthy(self, processes: list[subprocess.Popen[bytes]]) -> None:
        deadline = time.monotonic() + 300
        while time.monotonic() < deadline and all(p.poll() is None for p in processes):
            with (
                suppress(OSError),
                urllib.request.urlopen(f"{self.url}/api/v2/monitor/health") as r,
            ):
                if json.load(r)["scheduler"]["status"] == "healthy":
                    return
            time.sleep(1)
        logs = "\n".join(log.read_text()[-2000:] for log in self.home.glob("*.log"))
        raise RuntimeError(f"Airflow did not start.\n{logs}")


def _demo_project(folder: Path, gate: str = "") -> str:
    from dpops.demo import hospital_data
    from dpops.operations.init_project import initialise
    from dpops.project.project import Project

    project = hospital_data.write_project(folder)
    text = project.file.read_text(encoding="utf-8").replace('"readmission"', f'"{folder.name}"')
    project.file.write_text(text + gate, encoding="utf-8")
    initialise(Project.load(project.file, project.ledger_url))
    hospital_data.write_quarter(folder, 1)
    return str(project.file)


def main() -> None:
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    with (
        tempfile.TemporaryDirectory(prefix="dpops-airflow-") as scratch,
        suppress(KeyboardInterrupt),
    ):
        folder = Path(scratch)
        projects = {
            "DPOPS_PROJECT": _demo_project(folder / "readmission"),
            "DPOPS_APPROVAL_PROJECT": _demo_project(
                folder / "signed-off",
                'approvals = 1\napprovers = ["officer", "auditor"]\n',
            ),
        }
        settings = {
            "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "false",
            "AIRFLOW__DPOPS__PROJECTS": ",".join(projects.values()),
        }
        airflow = LocalAirflow(folder / "airflow", sys.executable, 8080, **projects, **settings)
        names = ("retraining", "retraining_with_approval", "retraining_on_new_data")
        shipped = (HERE.parent / "dags" / f"{name}.py" for name in names)
        for dag in (*shipped, HERE / "next_quarter.py"):
            (airflow.dags / dag.name).write_bytes(dag.read_bytes())
        print("Starting Airflow...", flush=True)
        with airflow.running():
            print(
                f"\nAirflow is at {airflow.url}, with generated patients.\n"
                f"  Log in as engineer / {airflow.passwords['engineer']} and trigger "
                "retraining_with_approval.\n"
                f"  Log in as officer / {airflow.passwords['officer']} to approve it, under "
                "Required Actions.\n"
                "  The DAG next_quarter delivers more data.\n"
                f"  .venv/bin/dpops history -p {projects['DPOPS_APPROVAL_PROJECT']}\n"
                "Ctrl-C stops it and removes everything.",
                flush=True,
            )
            signal.pause()


if __name__ == "__main__":
    main()
