"""Running all of a workload's nodes on this machine, as processes, sandboxes or containers."""

import io
import os
import select
import shlex
import socket
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from threading import Thread

from gusset.devices.host import Host
from gusset.errors import GussetError
from gusset.files import CHUNK
from gusset.images.containers import Container, Loaded, Mount, command_line
from gusset.reaper import Reaper
from gusset.workloads.launchers.interface import IN_CONTAINERS, PORTS, Job, RunStatus, assignments
from gusset.workloads.launchers.sandboxed import OUTPUTS, NodeSandboxes
from gusset.workloads.logs import Logs, whole_lines

_SECONDS_TO_STOP = 3


class Local:
    def __init__(
        self,
        job: Job,
        host: Host,
        sources: Path,
        directory: Path,
        leased: Sequence[str],
        environ: Mapping[str, str],
        container: Loaded | None = None,
        sandboxes: NodeSandboxes | None = None,
    ) -> None:
        """`environ` is that of the stack's virtualenv, or of the container runtime's client."""
        self._job, self._sources, self._directory, self._leased = job, sources, directory, leased
        self._host, self._environ, self._container = host, environ, container
        self._sandboxes = sandboxes
        self._ports = _free_ports()
        self._agents: list[subprocess.Popen[bytes]] = []
        self._followers: list[Thread] = []
        self._exits: dict[int, int] = {}
        self._log_failure: str | None = None  # Why a log could not be written.

    def describe(self) -> str:
        nodes = map(self._node, range(self._job.workload.shape.nodes))
        hidden = dict.fromkeys(self._job.secrets, "***")
        commands = (["env", *assignments(own | hidden), *command] for command, own in nodes)
        return "\n".join(map(shlex.join, commands))

    def start(self, logs: Logs, reaper: Reaper) -> None:
        nodes = range(self._job.workload.shape.nodes)
        if self._container:
            names = [f"{self._job.name}-{node}" for node in nodes]
            reaper.remove_containers(self._container.runtime.program, names, self._environ)
        else:
            reaper.kill_processes_with("GUSSET_RUN", self._job.name)
        for node in nodes:
            command, own = self._node(node)
            environ, sandboxes = {**self._environ, **own, **self._job.secrets}, self._sandboxes
            if sandboxes:
                command, environ = sandboxes.invocation(node, command, environ)
            agent = subprocess.Popen(
                command,
                env=environ,
                preexec_fn=sandboxes.join_network if sandboxes else None,
                cwd=self._sources,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
            self._agents.append(agent)
            self._followers.append(Thread(target=self._follow, args=(logs, node), daemon=True))
            self._followers[-1].start()

    def poll(self) -> RunStatus:
        time.sleep(0.02)
        for node, agent in enumerate(self._agents):
            if (status := agent.poll()) is not None:
                self._exits.setdefault(node, status if status >= 0 else 128 - status)
        done = len(self._exits) == len(self._agents) and not any(self._exits.values())
        return RunStatus(exits=dict(self._exits), failure=self._log_failure, done=done)

    def finish(self) -> None:
        stop = self._directory / "stop"
        stop.touch()
        deadline = time.monotonic() + _SECONDS_TO_STOP
        while time.monotonic() < deadline and any(a.poll() is None for a in self._agents):
            time.sleep(0.02)
        stop.unlink()
        for agent, follower in zip(self._agents, self._followers):
            follower.join(0 if agent.poll() is None else None)
        if self._log_failure:
            raise GussetError(self._log_failure)

    def _follow(self, logs: Logs, node: int) -> None:
        try:
            for lines in whole_lines(_AgentOutput(self._agents[node])):
                logs.write(node, lines)
        except OSError as error:
            self._log_failure = (
                f"Could not write the log of node {node}, so it cannot be judged: "
                f"{error.strerror}. Check the space and permissions of {self._directory}."
            )

    def _node(self, node: int) -> tuple[list[str], dict[str, str]]:
        job, shape = self._job, self._job.workload.shape
        devices = self._leased
        if job.vendor.is_divisible:
            devices = devices[node * shape.devices :][: shape.devices]
        own = {**job.variables(), "GUSSET_NODE": str(node), "GUSSET_COORDINATOR": "127.0.0.1"}
        if devices:
            own.update(self._host.variables(shape.need, devices))
        if not self._container:
            own.update((name, self._environ[name]) for name in ("PATH", "PYTHONPATH"))
            if self._sandboxes:
                return job.agent(OUTPUTS, {"GUSSET_NODE": 1}, self._ports), own
            own.update(self._host.driver_variables(shape.need, own))
            return job.agent(str(self._directory), {"GUSSET_NODE": 1}, self._ports), own
        container = Container(
            self._container.image,
            tuple(job.agent(IN_CONTAINERS, {"GUSSET_NODE": 1}, self._ports)),
            mounts=(Mount(str(self._directory), IN_CONTAINERS),),
            passed_variables=tuple(job.secrets),
            variables=tuple({"HOME": "/tmp", "USER": "gusset", **own}.items()),
            vendor=job.vendor,
            devices=tuple(devices),
            shm_size=f"{job.workload.shm_gb}g",
            name=f"{job.name}-{node}",
            user=f"{os.getuid()}:{os.getgid()}",
            bypass_entrypoint=True,
            host_network=True,
        )
        return command_line(self._container.runtime, container), {}


class _AgentOutput(io.BufferedIOBase):
    """An agent's output. It ends with the agent, even if a stray process keeps the pipe open."""

    def __init__(self, agent: subprocess.Popen[bytes]) -> None:
        self._agent, self._ended = agent, False

    def read1(self, size: int = CHUNK) -> bytes:
        assert self._agent.stdout
        pipe = self._agent.stdout.fileno()
        while not self._ended:
            self._ended = self._agent.poll() is not None
            if select.select([pipe], [], [], 0 if self._ended else 0.05)[0]:
                return os.read(pipe, size)  # No pipe holds more than a chunk.
        return b""


def _free_ports() -> list[int]:
    with ExitStack() as held:
        servers = [held.enter_context(socket.create_server(("", 0))) for _ in range(PORTS)]
        return [server.getsockname()[1] for server in servers]
