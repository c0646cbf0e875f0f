"""Keeps the server of `processes/fork_server.py` running for as long as Pants's daemon."""

from __future__ import annotations

import socket
import subprocess
from collections.abc import Iterable
from pathlib import Path

from gusset.model import handoff

SCRIPT = "gusset/processes/fork_server.py"
# The modules that each goal is going to need. The server loads them while Pants reads targets.
_FOR_IMAGES = ("processes.imports", "stacks.listings", "store.network.index", "processes.images")
_PRELOADED = {"test": ("processes.run_tests",), "package": _FOR_IMAGES, "publish": _FOR_IMAGES}

_servers: dict[Path, subprocess.Popen[bytes]] = {}


def ensure(python: Path, code: Path, goals: Iterable[str]) -> None:
    """Start a server if these goals need one. A process that finds none is only slower."""
    modules = [f"gusset.{name}" for goal in goals for name in _PRELOADED.get(goal, ())]
    name, server = handoff.FORK_SERVER_SOCKET, _servers.get(code)
    if not modules or (server and server.poll() is None and (code / name).exists()):
        return
    if server:
        server.kill()
        server.communicate()
    (code / name).unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as listener:
        with handoff.socket_address(code, name) as address:
            listener.bind(address)
        (code / name).chmod(0o600)
        listener.listen(socket.SOMAXCONN)
        _servers[code] = subprocess.Popen(
            [python, "-I", "-X", "utf8", code / SCRIPT, str(listener.fileno()), *modules],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
            cwd="/",
            env={},
            start_new_session=True,
        )
