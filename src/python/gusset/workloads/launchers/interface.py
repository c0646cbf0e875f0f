"""What every launcher is given, and what it must do."""

from __future__ import annotations

import json
import re
import secrets
import signal
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from gusset.devices.inventory import Need
from gusset.devices.variables import variables
from gusset.testing.reaper import Reaper
from gusset.workloads.logs import Logs
from gusset.workloads.spec import Workload

SCRIPTS = ("gusset.workloads.agent_main",)

IN_CONTAINERS = "/gusset"  # Where the ranks' output directories are.
# With a JobSet's suffixes, a pod's host name stays within 63 characters.
_LONGEST_NAME = 40


@dataclass(frozen=True)
class Status:
    """From the real states of processes, containers or jobs, and never from a log."""

    queued: str = ""  # Why not all nodes have started, if so.
    exits: Mapping[int, int] = field(default_factory=dict)  # By node, in the order of ending.
    failure: str = ""  # What went wrong, where an exit code does not tell.
    done: bool = False  # All nodes ended, and with 0.


class Launcher(Protocol):
    def describe(self) -> str:
        """Exactly what `start` would submit, with secrets masked."""

    def start(self, logs: Logs, reaper: Reaper) -> None:
        """Tell the reaper how to undo it, submit the run, and start following its logs."""

    def poll(self) -> Status:
        """May wait a moment first."""

    def finish(self) -> None:
        """Stop the ranks that still run, and bring all logs and outputs to the logs' directory."""


def unique_name(address: str) -> str:
    """Valid for a JobSet, a Service, a Slurm job and a container."""
    words = re.findall(r"[a-z0-9]+", address.rpartition(":")[2].lower())
    suffix = secrets.token_hex(4)
    stem = "-".join(["gusset", *words])[: _LONGEST_NAME - len(suffix) - 1].rstrip("-")
    return f"{stem}-{suffix}"


@dataclass(frozen=True, repr=False)
class Job:
    name: str
    workload: Workload
    secrets: Mapping[str, str]

    @property
    def ports(self) -> tuple[int, int]:
        """For JAX and torch. By the name, as jobs may share a host. Not ephemeral ports."""
        first = 20000 + 2 * (int(self.name[-8:], 16) % 4500)
        return first, first + 1

    @property
    def deadline(self) -> int:
        """The seconds after which a cluster is to end it, in case nothing is left here to."""
        return self.workload.timeout or 24 * 3600

    def variables(self) -> dict[str, str]:
        """The same on every node. A cluster gives each node its own GPUs and chips."""
        shape = self.workload.shape
        per_process = Need(shape.accelerator, shape.devices // shape.ranks_per_node)
        imposed = variables(per_process)
        if shape.kind != "cpu":
            imposed = {k: v for k, v in imposed.items() if k in ("JAX_PLATFORMS", "PJRT_DEVICE")}
        own = {"PYTHONUNBUFFERED": "1", "GUSSET_RUN": self.name}
        return {**dict(self.workload.variables), **imposed, **own}

    def agent(
        self, directory: str, node: Mapping[str, int], ports: tuple[int, int] | None = None
    ) -> list[str]:
        """The command for a node, whose number is the sum of some variables times their weights."""
        shape = self.workload.shape
        settings = {
            "nodes": shape.nodes,
            "devices": max(shape.devices, 1),
            "gpus": shape.kind == "gpu",
            "ranks_per_node": shape.ranks_per_node,
            "ports": ports or self.ports,
            "node": list(node.items()),
            "directory": directory,
            "declared": [name for name, _ in self.workload.variables],
        }
        source = Path(__file__).parents[1].joinpath("agent_main.py").read_text()
        return ["python3", "-c", source, json.dumps(settings), *self.workload.command]


def how_it_ended(status: int) -> str:
    if status - 128 in list(signal.Signals):
        name = signal.Signals(status - 128).name
        return f"was killed by {name}" + ", perhaps for lack of memory" * (name == "SIGKILL")
    return f"exited with code {status}"
