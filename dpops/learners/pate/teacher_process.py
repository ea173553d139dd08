"""The process that each teacher is forked from. It imports the user's code, and never holds a row.

A teacher therefore starts from the same state as every other, and whatever it keeps, even in a
class attribute or a module, ends with it.
"""

import os
import resource
import runpy
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from pkgutil import resolve_name
from typing import Any

import numpy as np

# What a task can ask of a teacher.
VOTE, TRY, MARK = "vote", "try", "mark"
_marks: list[None] = []


def serve(control: socket.socket, seconds: int, place: str, name: str) -> None:
    """Fork a teacher for each connection that arrives, until the control socket closes."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.alarm(seconds)
    build = _builder(place, name)
    signal.alarm(0)
    while handles := socket.recv_fds(control, 1, 1)[1]:
        if (child := os.fork()) == 0:
            try:
                control.close()
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                teach(build, Connection(handles[0]))
            finally:
                os._exit(0)
        os.close(handles[0])
        # The limit is kept here, since a teacher that outlived it would silence all later ones.
        signal.signal(signal.SIGALRM, partial(_kill, child))
        signal.alarm(seconds)
        os.waitpid(child, 0)
        signal.alarm(0)


def _kill(child: int, *_: object) -> None:
    with suppress(ProcessLookupError):
        os.kill(child, signal.SIGKILL)


def _builder(place: str, name: str) -> Callable[[], Any]:
    """Import once for all teachers. A failure is raised by each, where a trial can report it."""
    try:
        if is_file := place.endswith(".py"):
            sys.path.insert(0, os.path.dirname(place))
        build = runpy.run_path(place)[name] if is_file else resolve_name(f"{place}:{name}")
        build()
    except BaseException as error:
        failure = error

        def build() -> None:
            raise failure

    return build  # type: ignore[no-any-return]


def teach(build: Callable[[], Any], connection: Connection) -> None:
    """Do one task. A teacher that fails on real rows sends nothing."""
    task, inputs, labels, queries = connection.recv()
    if task == MARK:
        connection.send_bytes(b"seen" if _marks else b"")
        _marks.append(None)
        return
    try:
        teacher = build()
        teacher.fit(inputs, labels)
        ballot = np.asarray(teacher.predict(queries), np.float64).reshape(len(queries))
        if task == TRY and not np.isin(ballot, labels).all():
            raise ValueError("predict must return the classes that fit was given")
        connection.send_bytes(ballot.tobytes() if task == VOTE else b"")
    except BaseException as error:
        if task == TRY:
            connection.send_bytes(repr(error).encode(errors="replace")[:1000])


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])), int(sys.argv[2]), *sys.argv[3:])
