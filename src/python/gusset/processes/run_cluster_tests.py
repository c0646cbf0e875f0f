"""Runs pytest on a cluster's node, which the run's other tests share."""

import itertools
import os
import shutil
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from gusset.devices.host import Host
from gusset.execution.jit import JIT
from gusset.execution.virtualenvs import OF_THE_STORE
from gusset.files import remove
from gusset.model import codec
from gusset.model.execution.findings import Findings
from gusset.model.hardware import Device, Inventory
from gusset.model.images.image import APP
from gusset.model.tests.run import COVERAGE_DATA, EXTRA_OUTPUT, OnCluster, PytestRun
from gusset.model.workloads.pools import PoolRequest
from gusset.processes.hosts import host_of
from gusset.reaper import Reaper
from gusset.store.context import Context
from gusset.store.install.interpreters import MOUNTED_PYTHON, MOUNTED_VENV
from gusset.testing import lookups
from gusset.testing.locations import Invocation, Location
from gusset.testing.runner import run_pytest
from gusset.vendors.cpu import CPU
from gusset.vendors.registry import vendor_of
from gusset.workloads.pools.connection import Connection

_SECONDS_BEFORE_STEPPING_ASIDE = 10
_OUTPUTS = (EXTRA_OUTPUT, COVERAGE_DATA, lookups.NOTES)


@dataclass(frozen=True, repr=False)
class _Node(Host):
    """A pool's devices, leased as this machine's are. Their ids are places in the node's list."""

    devices: tuple[Device, ...] = ()

    def inventory(self) -> Inventory:
        return Inventory(self.devices)

    def _cpu_slot(self, most_at_once: int) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()  # It takes none of this machine's cores.


class OnACluster(Location):
    has_the_hosts_system = False

    def __init__(
        self, context: Context, run: PytestRun, host: Host, pool: Path, devices: int
    ) -> None:
        assert isinstance(run.place, OnCluster)
        self._context, self._run, self._place, self._host = context, run, run.place, host
        self.has_its_own_python = bool(run.place.image) and not run.place.is_made_for_it
        self._pool, self._devices, self._here = pool, devices, Path.cwd()
        self._numbers, self._has_sources = itertools.count(), False
        self._unsent: dict[Path, Path] = {}
        self._writable: dict[Path, Path] = {}

    def prepare(self, venv: Path) -> None:
        def describe() -> PoolRequest:
            from gusset.workloads.pools import preparing  # Only a pool's first test needs it.

            return preparing.pool_for(self._context, self._run, self._place, self._devices, venv)

        address, began = self._place.cluster.address, time.monotonic()
        with self._host.wanting(self._run.name, address) as waiting:

            def in_the_queue() -> None:
                if time.monotonic() - began > _SECONDS_BEFORE_STEPPING_ASIDE:
                    waiting()

            self._node = Connection(self._pool, address, describe, in_the_queue)
        self._there = self._node.root / self._node.number
        self._pytest = venv / self._run.environment.interpreter.site_packages

    def share(self, path: Path, place: str, *, writable: bool = False) -> Path:
        is_the_nodes_own = place in (MOUNTED_VENV, MOUNTED_PYTHON, JIT)
        sees_it = not self._place.image and path.is_relative_to(self._context.store.root)
        if is_the_nodes_own or sees_it:
            return path
        if not writable:
            return self._node.tool(path)
        self._unsent[path] = self._writable[path] = self._there / str(next(self._numbers))
        return self._writable[path]

    def inside(self, path: Path) -> Path:
        return self._there / "repository" / path.relative_to(self._here)

    def invocation(
        self, plain: Invocation, scratch: Path, leased: Sequence[str], reaper: Reaper | None
    ) -> Invocation:
        command, environ = plain
        (scratch / "home").mkdir()
        self._unsent[scratch / "home"] = home = self._there / str(next(self._numbers))
        environ = {"HOME": str(home), "TMPDIR": str(home), "USER": "gusset", **environ}
        if not self._place.image:
            return command, environ
        if self.has_its_own_python:
            environ["GUSSET_PYTEST_SITE"] = str(self._node.tool(self._pytest))
        kept = {name: text for name, text in environ.items() if name not in OF_THE_STORE}
        return ["python3", *command[1:]], kept

    def execute(
        self, invocation: Invocation, scratch: Path, timeout: int | None, stop: Callable[[], bool]
    ) -> int | None:
        """Run an attempt to its end, since its notes come back only then."""
        if not self._has_sources:
            own = (each for each in self._here.iterdir() if each.name != ".gusset")
            for path in (*own, self._here / lookups.NOTES):
                self._unsent[path] = self.inside(path)
            self._has_sources = True
        self._node.upload(self._unsent)
        number = next(self._numbers)
        streams = {s: self._there / f"{number}-{s.fileno()}" for s in (sys.stdout, sys.stderr)}
        outputs = {self._here / name: self.inside(self._here / name) for name in _OUTPUTS}
        outputs |= self._writable
        self._unsent, self._writable = {}, {}
        status = self._node.run(
            fetched := scratch / "fetched",
            command=invocation[0],
            variables=invocation[1],
            directory=self.inside(self._here),
            timeout=timeout,
            streams=list(streams.values()),
            outputs=list(outputs.values()),
        )
        for stream, there in streams.items():
            with (fetched / there.relative_to(self._node.root)).open("rb") as file:
                shutil.copyfileobj(file, stream.buffer)
            stream.flush()
        for here, there in outputs.items():
            if os.path.exists(copy := fetched / there.relative_to(self._node.root)):
                remove(here)
                shutil.move(copy, here)
        return status


def run(context: Context, request: PytestRun) -> Findings:
    assert isinstance(request.place, OnCluster)
    run, place, cluster, vendor = (
        request,
        request.place,
        request.place.cluster,
        vendor_of(request.need),
    )
    count = 0 if vendor is CPU else max(run.need.count, cluster.test_devices)
    identity = (cluster, run.need.accelerator, count, place.image, run.environment.key)
    here = host_of(context)
    pool = here.directory / f"pool-{codec.digest(identity)[:16]}"
    devices = tuple(Device(vendor.kind, str(n), cluster.hardware) for n in range(count))
    environ = {**here.environ, "GUSSET_LEASES": str(pool / "leases")}
    node = _Node(environ, here.directory, here.say, devices=devices)
    if place.is_made_for_it:  # So this machine needs neither the packages nor the downloads.
        for path, _ in (pair for each in run.downloads if not each.snapshot for pair in each.files):
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            remove(Path(path))
            Path(path).symlink_to(f"/{APP}/{path}")
        run = replace(run, environment=replace(run.environment, packages=()), downloads=())
    return run_pytest(context, node, run, OnACluster(context, request, node, pool, count))
