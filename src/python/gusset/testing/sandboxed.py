"""Running pytest in a sandbox."""

import signal
from collections.abc import Sequence
from pathlib import Path

from gusset.execution.places import Places
from gusset.model.sandboxes import REPOSITORY
from gusset.reaper import Reaper
from gusset.sandboxes.bubblewrap import Bubblewrap, Devices, can_mount_proc
from gusset.testing.locations import Invocation, Location


class Sandboxed(Location):
    has_the_hosts_system = False
    is_sandboxed = True

    def __init__(self, sandbox: Bubblewrap, devices: Devices, inner: Location) -> None:
        self._sandbox, self._devices, self._inner = sandbox, devices, inner
        self.depth = 2 if can_mount_proc() else 1  # New process ids come with an init.
        self.system = sandbox.root.name
        self._places = Places()
        self._places.add(Path.cwd(), REPOSITORY, writable=True)

    def prepare(self, venv: Path) -> None:
        self._inner.prepare(venv)

    def share(self, path: Path, place: str, *, writable: bool = False) -> Path:
        return self._places.add(path, place, writable=writable)

    def inside(self, path: Path) -> Path:
        return self._places.inside(path)

    def invocation(
        self, plain: Invocation, scratch: Path, leased: Sequence[str], reaper: Reaper | None
    ) -> Invocation:
        command, environ = plain
        if not reaper:  # With --debug, Ctrl-C is for pytest, and would end bubblewrap.
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            command = ["/usr/bin/env", "--default-signal=INT", *command]
        return self._sandbox.invocation(
            command,
            environ,
            cwd=str(self.inside(Path.cwd())),
            private=scratch,
            mounts=self._places.mounts,
            devices=self._devices,
        )
