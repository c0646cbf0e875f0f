"""Runs pytest in a container, with the image's own Python and packages."""

from __future__ import annotations

import os
import uuid
from collections.abc import Sequence
from pathlib import Path

from gusset import codec
from gusset.images import delivery, runtimes
from gusset.images.containers import Container, Mount, command_line
from gusset.processes.hosts import host_of
from gusset.processes.image_test_request import ImageTestRequest
from gusset.store.fetch import Fetcher
from gusset.testing.reaper import Reaper
from gusset.testing.runner import Invocation, Place, run_pytest
from gusset.testing.virtualenvs import OF_THE_STORE

# The sources go before whatever the image has on its own PYTHONPATH.
_START = 'PYTHONPATH=$0${PYTHONPATH:+:$PYTHONPATH} exec python3 "$@"'


class InAContainer(Place):
    owns_orphans = False  # They are podman's, which cannot remove a container without them.

    def __init__(self, fetcher: Fetcher, request: ImageTestRequest) -> None:
        self._fetcher, self._request = fetcher, request
        self._last_name = ""

    def prepare(self, venv: Path) -> None:
        self._pytest = (venv / self._request.run.environment.interpreter.site_packages).resolve()
        self._loaded = delivery.to_runtime(self._fetcher, self._request.image)

    def invocation(
        self,
        plain: Invocation,
        needed: Sequence[Path],
        leased: Sequence[str],
        reaper: Reaper | None,
    ) -> Invocation:
        (command, environ), run = plain, self._request.run
        machine, runtime = self._fetcher.machine, self._loaded.runtime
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
            mounts=tuple(
                Mount(str(path), str(path), read_only=path not in needed[:2])
                for path in (*needed, self._pytest)
            ),
            workdir=os.getcwd(),
            passed_variables=run.secrets,
            variables=tuple(item for item in variables.items() if item[0] not in left_out),
            gpus=tuple(leased) if run.need.kind == "gpu" else (),
            tpu=run.need.kind == "tpu",
            shm_size=self._request.shm_size,
            name=name,
            user=f"{os.getuid()}:{os.getgid()}",
            bypass_entrypoint=True,
            interactive=run.interactive,
        )
        secrets = {secret: environ[secret] for secret in run.secrets}
        return command_line(runtime, container), {**machine.container_environ, **secrets}


def main(fetcher: Fetcher, text: str) -> int:
    request = codec.loads(ImageTestRequest, text)
    return run_pytest(fetcher, host_of(fetcher), request.run, InAContainer(fetcher, request))
