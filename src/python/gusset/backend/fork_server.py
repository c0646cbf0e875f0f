"""Keeps the server of `processes/fork_server.py` running for as long as Pants's daemon."""

from __future__ import annotations

import socket
import subprocess
import threading
from dataclasses import dataclass
from pathlib import Path

from pants.engine.internals.session import RunId
from pants.engine.rules import rule

from gusset.backend.session import Installation
from gusset.model import handoff

SCRIPT = "gusset/processes/fork_server.py"

_servers: dict[Path, subprocess.Popen[bytes]] = {}
_starting = threading.Lock()


@dataclass(frozen=True)
class ForkServer:
    """It has been started. A test that finds none is only slower."""


def _ensure(installation: Installation) -> None:
    code, name = installation.code, handoff.FORK_SERVER_SOCKET
    if server := _servers.get(code):
        if server.poll() is None and (code / name).exists():
            return
        server.kill()
        server.communicate()
    (code / name).unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as listener:
        with handoff.socket_address(code, name) as address:
            listener.bind(address)
        (code / name).chmod(0o600)
        listener.listen(socket.SOMAXCONN)
        _servers[code] = subprocess.Popen(
            [installation.python, "-I", "-X", "utf8", code / SCRIPT, str(listener.fileno())],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
            cwd="/",
            env={},
            start_new_session=True,
        )


@rule
def start_fork_server(installation: Installation, _: RunId) -> ForkServer:
    with _starting:  # Pants may start a rule again while it is still running.
        _ensure(installation)
    return ForkServer()
