"""One test's connection to a pool. The first test that wants a pool starts its keeper."""

import base64
import json
import socket
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from gusset.errors import GussetError
from gusset.files import file_lock
from gusset.model import codec, handoff
from gusset.model.hardware import Need
from gusset.model.stacks import own_locks
from gusset.model.workloads.pools import Grant, PoolRequest

SOCKET = "socket"
_CHUNK = 48_000


class NodeLost(GussetError):
    pass


class Connection:
    def __init__(
        self,
        kind: Path,
        devices: float,
        need: Need,
        pool: PoolRequest,
        waiting: Callable[[], None],
    ) -> None:
        """Wait for a place on a node. The file `kind` has a `NodeKind`. `waiting` may raise."""
        self._directory = kind.parent
        self._socket = self._connect(pool)
        self._lines = self._socket.makefile("rb")
        has_minimums = need.min_memory_gb or need.min_compute_capability
        self._send(kind=kind.name, devices=devices, minimums=asdict(need) if has_minimums else None)
        while not (answer := self._answer()):
            waiting()
        self.grant = codec.decode(Grant, answer)
        self.root = Path(self.grant.root)

    def upload(self, paths: Mapping[Path, Path], *, wait: bool = False) -> None:
        """Copy files and directories to the node, where each gets the path that it maps to."""

        def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
            member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
            return None if member.name.endswith("/__pycache__") else member

        with tempfile.TemporaryFile() as packed:
            with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as tar:
                for here, there in paths.items():
                    tar.add(here, str(there.relative_to(self.root)), filter=anonymous)
            packed.seek(0)
            while chunk := packed.read(_CHUNK):
                self._send(data=base64.b64encode(chunk).decode())
        self._send(unpack=wait)
        if wait:
            self._answer()

    def tool(self, path: Path) -> Path:
        """Copy something that does not change to the node, once for all tests."""
        key = codec.digest(str(self.root), str(path))[:16]
        there, sent = self.root / "tools" / key / path.name, self._directory / f"sent-{key}"
        with file_lock(sent):
            if not sent.read_bytes():
                self.upload({path: there}, wait=True)
                sent.write_bytes(b"yes")
        return there

    def run(self, into: Path, **order: object) -> int | None:
        """Have the worker run a command, and unpack its outputs as they lie below the root."""

        def plain(member: tarfile.TarInfo, path: str) -> tarfile.TarInfo | None:
            with suppress(tarfile.FilterError):
                return tarfile.data_filter(member, path)
            return None

        self._send(**order)
        with tempfile.TemporaryFile() as packed:
            while "data" in (answer := self._answer()):
                packed.write(base64.b64decode(answer["data"]))
            packed.seek(0)
            with tarfile.open(fileobj=packed) as tar:
                tar.extractall(into, filter=plain)
        return None if answer["status"] is None else int(answer["status"])

    def _connect(self, pool: PoolRequest) -> socket.socket:
        own = socket.socket(socket.AF_UNIX)
        with (
            file_lock(self._directory / "lock"),
            handoff.socket_address(self._directory, SOCKET) as address,
        ):
            if not (self._directory / SOCKET).exists():
                with socket.create_server(
                    address, family=socket.AF_UNIX, backlog=socket.SOMAXCONN
                ) as listener:
                    self._start_keeper(pool, listener)
            if own.connect_ex(address):
                raise self._crash()
        return own

    def _start_keeper(self, request: PoolRequest, listener: socket.socket) -> None:
        (self._directory / "request.json").write_text(codec.dumps(request))
        main = own_locks.PACKAGE / "processes/main.py"
        arguments = (f"gusset.{request.handler}", self._directory.parent, "request.json")
        with (self._directory / "keeper.log").open("wb") as log:
            subprocess.Popen(
                [sys.executable, "-I", "-X", "utf8", main, *arguments],
                cwd=self._directory,
                stdin=listener.fileno(),
                stdout=log,
                stderr=log,
                start_new_session=True,  # Pants kills a process's group when it ends.
            )

    def _answer(self) -> dict[str, Any]:
        line = b""
        with suppress(ConnectionError):
            line = self._lines.readline()
        if not line.endswith(b"\n"):
            raise self._crash()
        message: dict[str, Any] = json.loads(line)
        if "lost" in message:
            raise NodeLost(message["lost"])
        if "error" in message:
            raise GussetError(message["error"])
        return message

    def _send(self, **message: object) -> None:
        try:
            self._socket.sendall(line_of(**message))
        except ConnectionError:
            self._answer()

    def _crash(self) -> GussetError:
        said = (self._directory / "keeper.log").read_text(errors="replace")
        return GussetError(f"The process that holds its nodes has ended. Run it again.\n{said}")


def line_of(**message: object) -> bytes:
    return b"%s\n" % json.dumps(message, default=str).encode()
