"""One test's connection to a pool. The first test that wants a pool starts its keeper."""

import base64
import json
import socket
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from gusset.errors import GussetError
from gusset.files import file_lock
from gusset.model import codec, handoff
from gusset.model.stacks import own_locks
from gusset.model.workloads.pools import PoolRequest

SOCKET = "socket"
FAILURE = "failure"  # Why a pool could not start. The run's later tests do not try again.
_CHUNK = 48_000


class Connection:
    def __init__(
        self,
        directory: Path,
        cluster: str,
        describe: Callable[[], PoolRequest],
        waiting: Callable[[], None],
    ) -> None:
        """Wait for the pool, which has a `directory` in the run's. `waiting` may raise."""
        self._directory, self._cluster = directory, cluster
        directory.mkdir(exist_ok=True)
        while True:
            self._socket = self._connect(describe)
            self._lines = self._socket.makefile("rb")
            for message in self._messages():
                if message:
                    self.root, self.number = Path(message["root"]), str(message["number"])
                    return
                waiting()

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

    def _connect(self, describe: Callable[[], PoolRequest]) -> socket.socket:
        own, failure = socket.socket(socket.AF_UNIX), self._directory / FAILURE
        with (
            file_lock(self._directory / "lock"),
            handoff.socket_address(self._directory, SOCKET) as address,
        ):
            if failure.exists():
                raise self._error(failure.read_text())
            if not own.connect_ex(address):
                return own
            try:
                request = describe()
            except GussetError as error:
                failure.write_text(str(error))
                raise self._error(str(error)) from None
            (self._directory / SOCKET).unlink(missing_ok=True)
            with socket.create_server(address, family=socket.AF_UNIX) as listener:
                own.connect(address)
                self._start_keeper(request, listener)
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

    def _messages(self) -> Iterator[dict[str, Any]]:
        with suppress(ConnectionError):
            for line in self._lines:
                if "error" in (message := json.loads(line)):
                    raise self._error(message["error"])
                yield message
        if crash := (self._directory / "keeper.log").read_text(errors="replace"):
            raise self._error(crash)

    def _answer(self) -> dict[str, Any]:
        if (message := next(self._messages(), None)) is None:
            raise self._error("Lost the connection. Run the test again.")
        return message

    def _send(self, **message: object) -> None:
        try:
            self._socket.sendall(b"%s\n" % json.dumps(message, default=str).encode())
        except ConnectionError:
            self._answer()

    def _error(self, cause: str) -> GussetError:
        return GussetError(f"Could not run this test on {self._cluster}. {cause}")
