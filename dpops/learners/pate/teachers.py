"""Divides the people among the teachers, and runs each teacher in a process of its own."""

import os
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Pipe

import numpy as np
from numpy.typing import NDArray

from dpops.data.population import Rows
from dpops.errors import WorkerLost
from dpops.learners.pate import teacher_process
from dpops.learners.pate.learner import find_teacher
from dpops.learners.pate.teacher_process import MARK, TRY, VOTE
from dpops.noise.generator import Generator
from dpops.noise.histogram import Floats
from dpops.project.project import Project

TEACHER_SECONDS = 600
_LONGEST_MESSAGE = 1_000
# A teacher has few rows, so more threads would only slow it down. Threads do not survive a fork.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def partition(rows: Rows, teachers: int) -> list[NDArray[np.int64]]:
    """Each teacher's rows, chosen by the hash of the person's id.

    They are shuffled, since their order in the files can depend on other teachers' rows.
    """
    teacher = rows.shards % teachers
    order = np.lexsort([Generator().words(len(teacher)), teacher])
    return np.split(order, np.cumsum(np.bincount(teacher, minlength=teachers))[:-1])


class Teachers:
    """Runs tasks, each in a new fork of a process that has imported the project's teacher."""

    def __init__(self, control: socket.socket) -> None:
        self._control = control

    def ballot(self, inputs: Floats, labels: NDArray[np.int64], queries: Floats) -> Floats:
        """Train one teacher, and return its class for each query. It is empty if that fails."""
        sent = self._run((VOTE, inputs, labels, queries), queries[:, 0].nbytes) or b""
        return np.frombuffer(sent, np.float64, len(sent) // 8)

    def failure_on(self, inputs: Floats, labels: NDArray[np.int64]) -> str:
        """Why a teacher fails on these rows, which must be public. It is empty if it works."""
        sent = self._run((TRY, inputs, labels, inputs), _LONGEST_MESSAGE)
        return "it crashed, or took too long" if sent is None else sent.decode(errors="replace")

    def share_memory(self) -> bool:
        """Whether a task can see what an earlier task left in its process."""
        return any(self._run((MARK, None, None, None), _LONGEST_MESSAGE) for _ in range(2))

    def _run(self, task: object, longest: int) -> bytes | None:
        own, theirs = Pipe()
        with own:
            with theirs:
                try:
                    socket.send_fds(self._control, [b"1"], [theirs.fileno()])
                except OSError:
                    raise WorkerLost(
                        "The process that starts the teachers has ended. Nothing was released, so "
                        "trying again costs no budget."
                    ) from None
            with suppress(EOFError, OSError):
                own.send(task)
                if own.poll(2 * TEACHER_SECONDS):
                    return own.recv_bytes(longest)
        return None


@contextmanager
def start_teachers(project: Project) -> Iterator[Teachers]:
    """Start the teachers' process. What they print is dropped, since it could quote a row."""
    control, theirs = socket.socketpair()
    command = [sys.executable, "-P", "-m", teacher_process.__name__, str(theirs.fileno())]
    with theirs:
        process = subprocess.Popen(
            [*command, *map(str, (TEACHER_SECONDS, *find_teacher(project)))],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            env=os.environ | _ONE_THREAD,
            start_new_session=True,
        )
    with control, process:
        try:
            yield Teachers(control)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
