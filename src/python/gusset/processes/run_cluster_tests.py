"""Runs pytest on a cluster's node, which the run's other tests share."""

import itertools
import math
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from gusset.devices import placement
from gusset.devices.host import Host
from gusset.errors import GussetError
from gusset.execution.jit import JIT
from gusset.execution.virtualenvs import OF_THE_STORE
from gusset.files import file_lock, remove
from gusset.model import codec
from gusset.model.execution.findings import Findings
from gusset.model.handoff import CPU_SLOTS, MAX_NODES
from gusset.model.hardware import Device, Inventory, Need
from gusset.model.images.image import APP
from gusset.model.requests import StartAgain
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
from gusset.workloads.pools.connection import Connection, NodeLost

_SECONDS_BEFORE_STEPPING_ASIDE = 10
_LOSSES_BEFORE_RUNNING_ALONE = 2  # It may be this test that ends nodes, with all that share them.
_MOST_LOSSES = 5
_OUTPUTS = (EXTRA_OUTPUT, COVERAGE_DATA, lookups.NOTES)


class _Unsuitable(Exception):
    """The node's devices are less than the test's minimums."""


@dataclass(frozen=True, repr=False)
class _Granted(Host):
    """The devices that the keeper has granted. The test takes none of this machine's cores."""

    devices: list[Device] = field(default_factory=list)

    def inventory(self) -> Inventory:
        return Inventory(tuple(self.devices))

    @contextmanager
    def lease(self, *_: object, **__: object) -> Iterator[tuple[str, ...]]:
        yield tuple(device.id for device in self.devices)


class OnACluster(Location):
    has_the_hosts_system = False
    is_on_this_machine = False

    def __init__(
        self,
        context: Context,
        run: PytestRun,
        host: _Granted,
        waiting: Callable[[], None],
        alone: bool,
    ) -> None:
        assert isinstance(run.place, OnCluster)
        self._context, self._run, self._place, self._host = context, run, run.place, host
        self.has_its_own_python = bool(run.place.image) and not run.place.is_made_for_it
        self._waiting, self._alone, self._here = waiting, alone, Path.cwd()
        self._numbers, self._has_sources = itertools.count(), False
        self._unsent: dict[Path, Path] = {}
        self._writable: dict[Path, Path] = {}

    def prepare(self, venv: Path) -> None:
        need, environ, began = self._run.need, self._host.environ, time.monotonic()
        vendor = vendor_of(need)
        size = self._place.cluster.node_size(int(environ[CPU_SLOTS]))
        size = size if vendor is CPU else max(size, need.count)
        wanted = 1 if vendor is CPU else need.devices if vendor.is_divisible else size

        def in_the_queue() -> None:
            if time.monotonic() - began > _SECONDS_BEFORE_STEPPING_ASIDE:
                self._waiting()

        kind, pool = self._kind(size, venv), PoolRequest(int(environ[MAX_NODES]))
        self._node = Connection(kind, size if self._alone else wanted, need, pool, in_the_queue)
        self._host.devices.extend(self._node.grant.devices[: math.ceil(wanted)])
        if shortfall := placement.on_a_node(
            need, self._host.inventory(), self._place.cluster
        ).shortfall:
            raise _Unsuitable(shortfall)
        self._there = self._node.root / self._node.grant.number
        self._pytest = venv / self._run.environment.interpreter.site_packages

    def _kind(self, size: int, venv: Path) -> Path:
        """Find the file that describes this test's node. The first test to need one writes it."""
        run, place = self._run, self._place
        devices = 0 if vendor_of(run.need) is CPU else 1
        need = Need(run.need.accelerator, devices, image_checks_driver=run.need.image_checks_driver)
        key = codec.digest(need, size, place.image, run.environment.key)
        (directory := self._host.directory / "pool").mkdir(exist_ok=True)
        kind, failure = directory / key, directory / f"{key}.failure"
        with file_lock(kind):
            if not (kind.stat().st_size or failure.exists()):
                from gusset.workloads.pools.preparing import node_kind  # It is slow to import.

                try:
                    kind.write_text(
                        codec.dumps(node_kind(self._context, run, place, need, size, venv))
                    )
                except GussetError as error:
                    failure.write_text(str(error))
        if failure.exists():
            raise GussetError(failure.read_text())
        return kind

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
    run, place, here = request, request.place, host_of(context)
    host = _Granted(here.environ, here.directory, here.say)
    if place.is_made_for_it:  # So this machine needs neither the packages nor the downloads.
        for path, _ in (pair for each in run.downloads if not each.snapshot for pair in each.files):
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            remove(Path(path))
            Path(path).symlink_to(f"/{APP}/{path}")
        run = replace(run, environment=replace(run.environment, packages=()), downloads=())
    log = host.directory / f"losses-{codec.digest(run.name)}"
    losses = int(log.read_text()) if log.exists() else 0
    try:
        with host.wanting(run.name, "") as waiting:
            location = OnACluster(
                context, run, host, waiting, losses >= _LOSSES_BEFORE_RUNNING_ALONE
            )
            return run_pytest(context, host, run, location)
    except _Unsuitable as shortfall:
        return Findings((), shortfall=str(shortfall))
    except NodeLost as loss:
        if losses + 1 == _MOST_LOSSES:
            raise GussetError(
                f"It lost {_MOST_LOSSES} nodes of {place.cluster.address}, so it may be what ends "
                f"them, as by taking all their memory. The last: {loss}"
            ) from None
        log.write_text(str(losses + 1))
        raise StartAgain from None
    except GussetError as error:
        raise GussetError(f"Could not run this test on {place.cluster.address}. {error}") from None
