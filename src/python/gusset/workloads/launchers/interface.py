"""What every launcher is given, and what it must do."""

import json
import re
import secrets
import shutil
import subprocess
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from gusset.errors import GussetError
from gusset.model.hardware import Need
from gusset.model.workloads.workload import Workload
from gusset.reaper import Reaper
from gusset.urls import redact
from gusset.vendors.cpu import CPU
from gusset.vendors.interface import Vendor
from gusset.vendors.registry import variables, vendor_of
from gusset.workloads.logs import Logs

SCRIPTS = ("gusset.workloads.agent_main",)

PORTS = 3  # For JAX, for torch, and for the nodes to meet at.
IN_CONTAINERS = "/gusset"  # Where the ranks' output directories are.
# With a JobSet's suffixes, a pod's host name stays within 63 characters.
_LONGEST_NAME = 40
_TIMEOUT_SECONDS = 60
_OUTAGE_SECONDS = 120  # How long a run outlives a cluster that does not answer.


@dataclass(frozen=True)
class RunStatus:
    """The state of a run, taken from its processes, containers or jobs and never from a log."""

    queued: str | None = None  # Why not all nodes have started.
    exits: Mapping[int, int] = field(default_factory=dict)  # By node, in the order of ending.
    failure: str | None = None  # What went wrong, where an exit code does not tell.
    done: bool = False  # All nodes ended, and with 0.
    is_preempted: bool = False  # The failure is that the cluster took a node back, or lost it.


class Launcher(Protocol):
    def describe(self) -> str:
        """Show exactly what `start` would submit, with secrets masked."""

    def start(self, logs: Logs, reaper: Reaper) -> None:
        """Tell the reaper how to undo it, submit the run, and start following its logs."""

    def poll(self) -> RunStatus:
        """Return the run's state, perhaps after a short wait."""

    def finish(self) -> None:
        """Stop the ranks that still run, and bring all logs and outputs to the logs' directory."""


def pause_between_polls(submitted: float) -> None:
    """Wait a second, or less while a run is new and may start at once."""
    time.sleep(min(0.2 + (time.monotonic() - submitted) / 20, 1))


def unique_name(address: str) -> str:
    """Make a name for a run that is valid for a JobSet, a Service, a Slurm job and a container."""
    words = re.findall(r"[a-z0-9]+", address.rpartition(":")[2].lower())
    suffix = secrets.token_hex(4)
    stem = "-".join(["gusset", *words])[: _LONGEST_NAME - len(suffix) - 1].rstrip("-")
    return f"{stem}-{suffix}"


@dataclass(frozen=True, repr=False)
class Job:
    name: str
    workload: Workload
    secrets: Mapping[str, str]
    dry_run: bool = False
    only_holds: bool = False  # It keeps a node for commands `beside` it, and leaves no log.

    @property
    def vendor(self) -> Vendor:
        return vendor_of(self.workload.shape.need)

    @property
    def ports(self) -> list[int]:
        """Non-ephemeral ports. They vary by name, as jobs may share a host."""
        first = 20000 + PORTS * (int(self.name[-8:], 16) % 3000)
        return list(range(first, first + PORTS))

    @property
    def network_variables(self) -> dict[str, str]:
        """Those that show which network the run uses, if it must be a fast one."""
        workload = self.workload
        if workload.cluster and workload.cluster.fast_network and workload.shape.nodes > 1:
            return self.vendor.network_log_variables(dict(workload.variables))
        return {}

    @property
    def deadline(self) -> int:
        """The seconds after which the cluster ends the run, in case this machine is gone."""
        return self.workload.timeout or 24 * 3600

    def variables(self) -> dict[str, str]:
        """Give the variables that all nodes share. The cluster chooses each node's devices."""
        shape = self.workload.shape
        per_process = Need(shape.accelerator, shape.devices // shape.ranks_per_node)
        imposed = variables(per_process) if self.vendor is CPU else self.vendor.platform_variables
        # Slurm lists a job's GPUs in several variables, of which AMD's runtime would apply each.
        places = self.vendor.visibility(list(map(str, range(shape.devices))))
        places.pop(self.vendor.visibility_variable or "", None)
        own = {"PYTHONUNBUFFERED": "1", "GUSSET_RUN": self.name}
        return {
            **dict(self.workload.variables),
            **places,
            **imposed,
            **own,
            **self.network_variables,
        }

    def agent(
        self, directory: str, node: Mapping[str, int], ports: list[int] | None = None
    ) -> list[str]:
        """Make a node's command. Its number is the sum of the `node` variables times weights."""
        shape, cluster = self.workload.shape, self.workload.cluster
        settings = {
            "run": self.name,
            "patience": cluster.queue_timeout if cluster else _OUTAGE_SECONDS,
            "nodes": shape.nodes,
            "devices": max(shape.devices, 1),
            "divides_devices": self.vendor.is_divisible,
            "ranks_per_node": shape.ranks_per_node,
            "ports": ports or self.ports,
            "node": list(node.items()),
            "directory": directory,
            "declared": [name for name, _ in self.workload.variables],
        }
        source = Path(__file__).parents[1].joinpath("agent_main.py").read_text()
        return ["python3", "-c", source, json.dumps(settings), *self.workload.command]


def assignments(variables: Mapping[str, str]) -> list[str]:
    return [f"{name}={value}" for name, value in variables.items()]


class ClientError(GussetError):
    pass


@dataclass(frozen=True, repr=False)
class Client:
    """Calls a cluster's own command-line tools."""

    cluster: str
    environ: Mapping[str, str]  # The user's, which has what the client logs in with.

    def find(self, program: str) -> str:
        if path := shutil.which(program, path=self.environ.get("PATH", "")):
            return path
        raise GussetError(f"{self.cluster} needs {program}, which is not on PATH. Install it.")

    def call(self, program: str, *arguments: str, stdin: str = "") -> str:
        try:
            done = subprocess.run(
                [self.find(program), *arguments],
                env=self.environ,
                input=stdin,
                capture_output=True,
                errors="replace",
                timeout=_TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise ClientError(f"{program} did not answer within {_TIMEOUT_SECONDS} s") from None
        if done.returncode:
            # kubectl repeats itself in log lines that start with a date.
            lines = [line for line in done.stderr.splitlines() if not line[1:5].isdigit()]
            said = redact(" ".join(lines[-5:] or [done.stderr])).removeprefix(f"{program}: ")
            raise ClientError(f"{program}: {said}")
        return done.stdout

    def retry(self, pause: float, program: str, *arguments: str, unless: str | None = None) -> str:
        """Call a program until it answers, or until it fails with the words `unless`."""
        deadline = time.monotonic() + _OUTAGE_SECONDS
        while True:
            try:
                return self.call(program, *arguments)
            except ClientError as error:
                if (unless and unless in str(error)) or time.monotonic() > deadline:
                    raise
            time.sleep(pause)
