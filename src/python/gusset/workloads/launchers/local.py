"""All nodes on this machine, as processes or as containers."""

from __future__ import annotations

import io
import os
import shlex
import socket
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import cast

from gusset.devices.variables import variables
from gusset.images.containers import Container, Loaded, Mount, command_line
from gusset.testing.reaper import Reaper
from gusset.workloads.launchers.interface import IN_CONTAINERS, Job, Status
from gusset.workloads.logs import Logs

_SECONDS_TO_STOP = 3


class Local:
    def __init__(
        self,
        job: Job,
        sources: Path,
        directory: Path,
        leased: Sequence[str],
        environ: Mapping[str, str],
        container: Loaded | None = None,
    ) -> None:
        """`environ` is that of the stack's virtualenv, or of the container runtime's client."""
        self._job, self._sources, self._directory, self._leased = job, sources, directory, leased
        self._environ, self._container = environ, container
        self._ports = _free_ports()
        self._agents: list[subprocess.Popen[bytes]] = []
        self._followers: list[threading.Thread] = []
        self._exits: dict[int, int] = {}

    def describe(self) -> str:
        nodes = map(self._node, range(self._job.workload.shape.nodes))
        hidden = dict.fromkeys(self._job.secrets, "***")
        return "\n".join(
            shlex.join(["env", *(f"{k}={v}" for k, v in {**own, **hidden}.items()), *command])
            for command, own in nodes
        )

    def start(self, logs: Logs, reaper: Reaper) -> None:
        nodes = range(self._job.workload.shape.nodes)
        if self._container:
            names = [f"{self._job.name}-{node}" for node in nodes]
            reaper.remove_containers(self._container.runtime.program, names, self._environ)
        else:
            reaper.kill_processes_with("GUSSET_RUN", self._job.name)
        for node in nodes:
            command, own = self._node(node)
            agent = subprocess.Popen(
                command,
                env={**self._environ, **own, **self._job.secrets},
                cwd=self._sources,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
            self._agents.append(agent)
            stream = cast(io.BufferedReader, agent.stdout)
            self._followers.append(
                threading.Thread(target=logs.follow, args=(node, stream), daemon=True)
            )
            self._followers[-1].start()

    def poll(self) -> Status:
        time.sleep(0.02)
        for node, agent in enumerate(self._agents):
            if (status := agent.poll()) is not None:
                self._exits.setdefault(node, status if status >= 0 else 128 - status)
        done = len(self._exits) == len(self._agents) and not any(self._exits.values())
        return Status(exits=dict(self._exits), done=done)

    def finish(self) -> None:
        stop = self._directory / "stop"
        stop.touch()
        deadline = time.monotonic() + _SECONDS_TO_STOP
        while time.monotonic() < deadline and any(a.poll() is None for a in self._agents):
            time.sleep(0.02)
        stop.unlink()
        # A process that a rank left behind keeps the pipe open until the reaper kills it.
        deadline = time.monotonic() + 1
        for follower in self._followers:
            follower.join(max(deadline - time.monotonic(), 0))

    def _node(self, node: int) -> tuple[list[str], dict[str, str]]:
        job, shape = self._job, self._job.workload.shape
        gpus = self._leased[node * shape.devices :][: shape.devices] if shape.kind == "gpu" else ()
        own = {**job.variables(), "GUSSET_NODE": str(node), "GUSSET_COORDINATOR": "127.0.0.1"}
        if shape.kind != "cpu":
            own.update(variables(shape.need, gpus or self._leased))
        if not self._container:
            own.update((name, self._environ[name]) for name in ("PATH", "PYTHONPATH"))
            return job.agent(str(self._directory), {"GUSSET_NODE": 1}, self._ports), own
        container = Container(
            self._container.image,
            tuple(job.agent(IN_CONTAINERS, {"GUSSET_NODE": 1}, self._ports)),
            mounts=(Mount(str(self._directory), IN_CONTAINERS),),
            passed_variables=tuple(job.secrets),
            variables=tuple({"HOME": "/tmp", "USER": "gusset", **own}.items()),
            gpus=tuple(gpus),
            tpu=shape.kind == "tpu",
            shm_size=f"{job.workload.shm_gb}g",
            name=f"{job.name}-{node}",
            user=f"{os.getuid()}:{os.getgid()}",
            bypass_entrypoint=True,
            arguments=() if shape.kind == "tpu" else ("--network=host",),
        )
        return command_line(self._container.runtime, container), {}


def _free_ports() -> tuple[int, int]:
    with ExitStack() as held:
        first, second = (held.enter_context(socket.create_server(("", 0))) for _ in range(2))
        return first.getsockname()[1], second.getsockname()[1]
