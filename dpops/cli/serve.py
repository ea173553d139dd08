"""The serve command."""

import os
import socket
from typing import Annotated

import typer

from dpops import extras
from dpops.cli.console import DEFAULT_PROJECT, ProjectFile, say
from dpops.errors import InputError
from dpops.project.project import Project

_LOOPBACK = "127.0.0.1"


def serve(
    file: ProjectFile = DEFAULT_PROJECT,
    host: Annotated[str, typer.Option(help="Any other address needs DPOPS_TOKEN.")] = _LOOPBACK,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 9464,
) -> None:
    """Serve the pages, a read-only JSON API and /metrics."""
    extras.require("web")
    token = os.environ.get("DPOPS_TOKEN", "").strip() or None
    if host != _LOOPBACK and not token:
        raise InputError(
            f'Serving on "{host}" needs a token. Set DPOPS_TOKEN to a long random text.'
        )
    import uvicorn

    from dpops.monitoring.web.server import application

    # Start even if the ledger cannot be read: /metrics reports that as dpops_ledger_up 0.
    app = application(Project.load(file).file, token)
    family, name = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(f"Cannot listen on {name}:{port}: {error.strerror}.") from None
    with listener:
        say(f"Serving on http://{name}:{listener.getsockname()[1]}")
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
