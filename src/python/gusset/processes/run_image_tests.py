"""Runs pytest in a container, with the image's own Python and packages."""

import os
import uuid
from collections.abc import Sequence
from pathlib import Path

from gusset.execution.jit import JIT
from gusset.execution.virtualenvs import OF_THE_STORE
from gusset.images import runtimes
from gusset.images.containers import Container, Mount, command_line
from gusset.model.execution.findings import Findings
from gusset.model.tests.run import InImage, PytestRun
from gusset.processes.hosts import host_of
from gusset.reaper import Reaper
from gusset.store.context import Context
from gusset.store.install.interpreters import MOUNTED_PYTHON, MOUNTED_VENV
from gusset.testing.locations import Invocation, Location
from gusset.testing.runner import run_pytest
from gusset.vendors.registry import vendor_of

_THE_IMAGES_OWN = (MOUNTED_VENV, MOUNTED_PYTHON, JIT)
# The sources go before whatever the image has on its own PYTHONPATH.
_START = 'PYTHONPATH=$0${PYTHONPATH:+:$PYTHONPATH} exec python3 "$@"'


class InAContainer(Location):
    owns_orphans = False  # They are podman's, which cannot remove a container without them.
    has_the_hosts_system = False
    has_its_own_python = True

    def __init__(self, context: Context, run: PytestRun) -> None:
        assert isinstance(run.place, InImage)
        self._context, self._run, self._place = context, run, run.place
        self._last_name = ""
        self._mounts = {"": Mount(os.getcwd(), os.getcwd())}

    def prepare(self, venv: Path) -> None:
        self._pytest = (venv / self._run.environment.interpreter.site_packages).resolve()
        self._loaded = runtimes.to_runtime(self._context, self._place.image)

    def share(self, path: Path, place: str, *, writable: bool = False) -> Path:
        if place not in _THE_IMAGES_OWN:
            self._mounts[place] = Mount(str(path), str(path), read_only=not writable)
        return path

    def invocation(
        self, plain: Invocation, scratch: Path, leased: Sequence[str], reaper: Reaper | None
    ) -> Invocation:
        command, environ = super().invocation(plain, scratch, leased, reaper)
        self.share(scratch / "home", "home", writable=True)
        self.share(self._pytest, "pytest")
        run = self._run
        machine, runtime = self._context.machine, self._loaded.runtime
        if self._last_name:  # An attempt that timed out must not keep its devices.
            runtimes.remove(machine, runtime, self._last_name)
        name = self._last_name = f"gusset-test-{uuid.uuid4().hex[:12]}"
        if reaper:  # With --debug this process becomes the client, which passes Ctrl-C on.
            reaper.remove_containers(runtime.program, [name], machine.container_environ)
        left_out = (*OF_THE_STORE, "PYTHONPATH", *run.secrets)
        variables = {"USER": "gusset", "GUSSET_PYTEST_SITE": str(self._pytest), **environ}
        container = Container(
            self._loaded.image,
            ("sh", "-c", _START, environ["PYTHONPATH"], *command[1:]),
            mounts=tuple(self._mounts.values()),
            workdir=os.getcwd(),
            passed_variables=run.secrets,
            variables=tuple(item for item in variables.items() if item[0] not in left_out),
            vendor=vendor_of(run.need),
            devices=tuple(leased),
            shm_size=self._place.shm_size,
            name=name,
            user=f"{os.getuid()}:{os.getgid()}",
            bypass_entrypoint=True,
            interactive=run.interactive,
        )
        secrets = {secret: environ[secret] for secret in run.secrets}
        return command_line(runtime, container), {**machine.container_environ, **secrets}


def run(context: Context, request: PytestRun) -> Findings:
    return run_pytest(context, host_of(context), request, InAContainer(context, request))
